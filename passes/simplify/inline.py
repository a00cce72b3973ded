"""Inlining: a call of a small function, or the only call of one, becomes its body. So does a branch that is known.

Inlining shows what can be folded and shared, and that shows more to inline. So this one walk asks `fold` and `share`
about each operation that it meets.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import is_pure
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.rewrite import Rewriter
from nablam.passes.simplify.calls import Calls
from nablam.passes.simplify.dead import sweep
from nablam.passes.simplify.fold import Cheaper, Folder
from nablam.passes.simplify.rename import renamed
from nablam.passes.simplify.share import Available
from nablam.passes.simplify.signs import learn_sign

SMALL = 12  # A function of at most this many bindings is inlined at every call.
NAMED = 40  # A function of the user's that is larger than this keeps its name, even if it is called only once.


def inline_and_fold(program: Program, nameless: Collection[Function] = ()) -> Program:
    """The `nameless` functions are inlined at their only call whatever their size."""
    graph, calls = c.call_graph(program.functions), Counter(c.mentions(*program.bodies))
    closed_over = {b.operator.function for b in c.walk(*program.bodies) if isinstance(b.operator, c.Closure)}
    called_once = {
        function: body
        for function, body in program.functions.items()
        if calls[function] == 1 and function not in closed_over
        if function.from_library or function in nameless or c.size(body) <= NAMED
    }
    inliner = Inliner(called_once, not DERIVATIVES.isdisjoint(c.primitives_in(*program.bodies)))
    functions = {}
    for component in components(graph):
        for function in component:
            if function not in inliner.called_once:
                functions[function] = body = inliner.simplified(program.functions[function])
                if not is_cyclic(component, graph) and c.size(body) <= SMALL:
                    inliner.small[function] = body
    return Program(program.variants, functions, inliner.simplified(program.main))


class Inliner(Rewriter):
    """A function with one call is simplified where it lands. A small one is simplified first, and then copied."""

    def __init__(self, called_once: dict[Function, Block], differentiates: bool) -> None:
        super().__init__()
        self.called_once, self.differentiates = called_once, differentiates
        self.small: dict[Function, Block] = {}
        self.calls, self.available = Calls(), Available()
        self.folder = Folder(self.available)
        self.results: dict[Var, str] = {}  # For the result of a block that is being inlined, the caller's name.
        self.stand_ins: dict[Var, str] = {}  # For a new temporary, the name of the variable that it stands in for.

    def simplified(self, body: Block) -> Block:
        self.stand_ins = {}
        return renamed(self.block(body), self.stand_ins)

    def tidy(self, body: Block) -> Block:
        """One function simplified, for a pass that is in the middle of its own work."""
        return sweep(self.simplified(body), lambda binding: is_pure(binding.operator))

    def block(self, block: Block) -> Block:
        with self.available.scope():
            return super().block(block)

    def splice(self, block: Block, arguments: Sequence[Atom], name: str) -> Atom:
        if name and block.tail:
            self.results[block.tail.target] = name
        return self.inline(block, arguments)

    def binding(self, binding: Binding) -> Atom:
        operator, arguments = binding.operator, self.arguments(binding)
        self.span = self.calls.of(binding.span)
        name = self.results.pop(binding.target, binding.target.name)
        match operator:
            case c.Call(function) if body := self.called_once.get(function) or self.small.get(function):
                with self.calls.through(self.span):
                    return self.splice(body, arguments, name)
            case c.If() if isinstance(arguments[0], Const):
                return self.splice(binding.blocks[0 if arguments[0].value else 1], (), name)
            case c.Match(tags) if (made := self.folder.made.get(arguments[0])) and isinstance(
                made.operator, c.Construct
            ):
                if made.operator.tag in tags:
                    return self.splice(binding.blocks[tags.index(made.operator.tag)], made.arguments, name)
                return self.splice(binding.blocks[-1], (), name)
            case c.Prim("stop_gradient") if not self.differentiates:
                return arguments[0]
        return self.operation(binding, arguments, name)

    def operation(self, binding: Binding, arguments: Sequence[Atom], name: str) -> Atom:
        """What the binding folds to, or else an earlier result of the same operation, or else a copy of it."""
        operator, type_ = binding.operator, binding.target.type
        result = self.folder.fold(operator, arguments, type_)
        if isinstance(result, Cheaper):
            operator, arguments, result = c.Prim(result.name), result.arguments, None
        elif result and isinstance(operator, c.Prim):
            return result
        shared = is_pure(operator)
        if result := result or (self.available.find((operator, type_), arguments) if shared else None):
            if name and isinstance(result, Var) and not result.name:
                self.stand_ins.setdefault(result, name)
            return result
        result = self.emit(operator, arguments, type_, [self.block(block) for block in binding.blocks], name)
        self.folder.made[result] = self.bindings[-1]
        learn_sign(self.bindings[-1], self.available)
        if shared:
            self.available.add((operator, type_), arguments, result)
        return result
