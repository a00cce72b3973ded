"""Inlining, constant folding and sharing of equal pure operations, in one walk."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import Fault
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.primitives import DERIVATIVES, PRIMITIVES, Effect
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import INT
from nablam.passes.simplify.dead import sweep

SMALL = 12  # A function of at most this many bindings is inlined at every call.
NAMED = 40  # A function of the user's that is larger than this keeps its name, even if it is called only once.
LONGEST_FOLDED = 200  # Characters in a string.
_NATURAL = "natural"  # With an int, the key in `available` that says that it is not negative.

# The operand that leaves the other as it is, on the left and on the right. `x + 0.0` is not here: it changes -0.0.
_NEUTRAL: dict[str, tuple[c.Scalar, c.Scalar]] = {
    **{"*.": (1.0, 1.0), "times": (1.0, 1.0), "/.": (None, 1.0), "**": (None, 1.0)},
    **{"+": (0, 0), "-": (None, 0), "*": (1, 1), "^": ("", "")},
}


def inline_and_fold(program: Program) -> Program:
    graph, calls = c.call_graph(program.functions), Counter(c.mentions(*program.bodies))
    closed_over = {b.operator.function for b in c.walk(*program.bodies) if isinstance(b.operator, c.Closure)}
    called_once = {
        function: body
        for function, body in program.functions.items()
        if calls[function] == 1 and function not in closed_over
        if function.from_library or c.size(body) <= NAMED
    }
    inliner = Inliner(called_once, not DERIVATIVES.isdisjoint(c.primitives_in(*program.bodies)))
    functions = {}
    for component in components(graph):
        for function in component:
            if function not in inliner.called_once:
                functions[function] = body = inliner.block(program.functions[function])
                if not is_cyclic(component, graph) and c.size(body) <= SMALL:
                    inliner.small[function] = body
    return Program(program.variants, functions, inliner.block(program.main))


class Inliner(Rewriter):
    """A function with one call is simplified where it lands. A small one is simplified first, and then copied."""

    def __init__(self, called_once: dict[Function, Block], differentiates: bool) -> None:
        super().__init__()
        self.called_once, self.differentiates = called_once, differentiates
        self.small: dict[Function, Block] = {}
        self.made: dict[Atom, Binding] = {}
        self.available: dict[Hashable, Atom] = {}  # In the order of binding, so leaving a block pops its own.
        self.names: dict[Var, str] = {}

    def block(self, block: Block) -> Block:
        count = len(self.available)
        rewritten = super().block(block)
        while len(self.available) > count:
            self.available.popitem()
        return rewritten

    def tidy(self, body: Block) -> Block:
        """One function simplified, for a pass that is in the middle of its own work."""
        return sweep(self.block(body), lambda binding: is_pure(binding.operator))

    def splice(self, block: Block, arguments: Sequence[Atom], name: str) -> Atom:
        """Inline a block. Its result takes the name that the caller gave it."""
        if name and block.tail:
            self.names[block.tail.target] = name
        return self.inline(block, arguments)

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, type_ = binding.operator, self.arguments(binding), binding.target.type
        name = self.names.pop(binding.target, binding.target.name)
        source = self.made.get(arguments[0]) if arguments else None
        match operator:
            case c.Call(function) if body := self.called_once.get(function) or self.small.get(function):
                return self.splice(body, arguments, name)
            case c.If() if isinstance(arguments[0], Const):
                return self.splice(binding.blocks[0 if arguments[0].value else 1], (), name)
            case c.Match(tags) if source and isinstance(source.operator, c.Construct):
                if source.operator.tag in tags:
                    return self.splice(binding.blocks[tags.index(source.operator.tag)], source.arguments, name)
                return self.splice(binding.blocks[-1], (), name)
            case c.Field(index) if source and isinstance(source.operator, c.MakeTuple):
                return _called(source.arguments[index], name)
            case c.MakeTuple() if source and isinstance(source.operator, c.Field):
                whole = source.arguments[0]
                fields = [self.available.get((c.Field(i), part.type, whole)) for i, part in enumerate(arguments)]
                if whole.type == type_ and fields == arguments:
                    return whole
            case c.Prim(primitive) if primitive in PRIMITIVES and (folded := self.fold(primitive, arguments)):
                return folded
        key = (operator, type_, *map(_identity, arguments)) if is_pure(operator) else None
        if key in self.available:
            return _called(self.available[key], name)
        result = self.emit(operator, arguments, type_, [self.block(block) for block in binding.blocks], name)
        self.made[result] = self.bindings[-1]
        if key:
            self.available[key] = result
        if operator in (c.Generate(), c.Prim("Array.make")):
            self.available.setdefault((_NATURAL, arguments[0]), result)
        if operator == c.Prim("Array.length") or (operator == c.Prim("max") and _identity(arguments[0]) == "0"):
            self.available[_NATURAL, result] = result
        return result

    def fold(self, name: str, arguments: list[Atom]) -> Atom | None:
        row = PRIMITIVES[name]
        values = [argument.value for argument in arguments if isinstance(argument, Const)]
        if row.run and len(values) == len(arguments):
            try:
                value = row.run(*values)
            except Fault:
                return None
            # An operation that makes a nan stays, so that the place where it happens can be found.
            kept = (row.partials and value != value) or (isinstance(value, str) and len(value) > LONGEST_FOLDED)
            return None if kept else Const(value)
        for neutral, operand, other in zip(_NEUTRAL.get(name, ()), arguments, arguments[::-1], strict=False):
            if isinstance(operand, Const) and operand.value == neutral:
                return other
            if name == "times" and isinstance(operand, Const) and isinstance(operand.value, float):
                if operand.value == -1.0:
                    return self.made_by("~-.", other)
                if operand.value and math.isfinite(operand.value):  # Zero has nothing to win against.
                    return self.made_by("*.", *arguments)
        sources = [self.made.get(argument) for argument in arguments]
        match name, arguments, sources:
            case "+.", [a, _], [_, Binding(operator=c.Prim("~-."), arguments=[b])]:
                return self.made_by("-.", a, b)
            case "+", [_, Const(k)], [Binding(operator=c.Prim("-"), arguments=[n, Const(j)]), _] if k == j:
                return n
            case "*", [Const(0), _], _:
                return arguments[0]
            case "=", [a, b], _ if a is b and a.type == INT:
                return Const(True)
            case "max" | "<=", [Const(0), n], _ if n.type == INT and (_NATURAL, n) in self.available:
                return n if name == "max" else Const(True)
            case "Array.length", _, [Binding(operator=c.Generate() | c.Prim("Array.make"), arguments=[n, *_])]:
                return n
            case "Array.length", _, [Binding(operator=c.MakeArray(), arguments=items)]:
                return Const(len(items))
            case "stop_gradient", [x], _ if not self.differentiates:
                return x
        return None

    def made_by(self, name: str, *arguments: Atom) -> Atom:
        result = self.prim(name, *arguments)
        self.made[result] = self.bindings[-1]
        return result


def _called(atom: Atom, name: str) -> Atom:
    """A temporary that stands in for a named variable takes its name. Nothing but this pass has seen it yet."""
    if isinstance(atom, Var) and not atom.name:
        object.__setattr__(atom, "name", name)
    return atom


def is_pure(operator: c.Operator) -> bool:
    if isinstance(operator, c.Prim):
        return operator.name in PRIMITIVES and PRIMITIVES[operator.name].effect is Effect.PURE
    return isinstance(operator, c.MakeTuple | c.Field | c.Construct)


def _identity(atom: Atom) -> Hashable:
    """Constants are equal by their text, which tells 0.0 from -0.0."""
    return repr(atom.value) if isinstance(atom, Const) else atom
