"""Liveness: what an effect or the program's result depends on. It is reachability in the graph of what needs what."""

from collections.abc import Hashable, Mapping, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.tracing import is_traced
from nablam.lang.types import UNIT, Variant

MODEST_SIZE = 2**16  # An array of this size, or of another's, is taken to fit in memory.


def is_of_closures(variant: Variant) -> bool:
    return any(constructor.origin is not NOWHERE for constructor in variant.constructors)


def may_fail(binding: Binding, made: Mapping[Atom, Binding]) -> bool:
    """Whether the operation itself can end in an error. `made` has the binding of each variable."""
    operator = binding.operator
    if isinstance(operator, c.Prim):
        if operator.in_bounds or operator.name == ":=" or PRIMITIVES[operator.name].effect < Effect.FAILS:
            return False
        if operator.name in ("/", "mod") and isinstance(divisor := binding.arguments[1], Const):
            return divisor.value == 0
        if operator.name != "Array.make":
            return True
    elif not isinstance(operator, c.Generate):
        return False
    if isinstance(size := binding.arguments[0], Const):
        return size.value not in range(MODEST_SIZE + 1)
    return size not in made or made[size].operator != c.Prim("Array.length")


def _descends(function: Function, program: Program) -> bool:
    """Whether it recurses only on a part of one parameter, and so ends."""
    body = program.functions[function]
    bindings = list(c.walk(body))
    calls = [b for b in bindings if isinstance(b.operator, c.Call) and b.operator.function is function]
    matches = [binding for binding in bindings if isinstance(binding.operator, c.Match)]
    for position, parameter in enumerate(body.parameters):
        parts = {part for m in matches if m.arguments[0] is parameter for arm in m.blocks for part in arm.parameters}
        if parts and all(call.arguments[position] in parts for call in calls):
            return True
    return False


def _essential(program: Program, made: Mapping[Atom, Binding], watched: Sequence[Function]) -> list[Binding]:
    """The bindings that must run even if unused: those that write, may fail, or may not end."""
    found: list[Binding] = []
    impure = set(watched)

    def must_run(binding: Binding) -> bool:
        if isinstance(operator := binding.operator, c.Prim):
            effect = PRIMITIVES[operator.name].effect
            return effect > Effect.FAILS or (effect is Effect.FAILS and may_fail(binding, made))
        if isinstance(operator, c.Call):
            return operator.function in impure
        return isinstance(operator, (c.Apply, c.While)) or may_fail(binding, made)

    def scan(block: Block) -> bool:
        before = len(found)
        for binding in block.bindings:
            inner = list(map(scan, binding.blocks))
            if any(inner) or must_run(binding):
                found.append(binding)
        return len(found) > before

    graph = c.call_graph(program.functions)
    for component in components(graph):
        ends = not is_cyclic(component, graph) or (len(component) == 1 and _descends(component[0], program))
        impure.update(() if ends else component)
        if is_cyclic(component, graph) and any(
            must_run(binding) for binding in c.walk(program.functions[component[0]])
        ):
            impure.update(component)
        impure.update([function for function in component if scan(program.functions[function])])
    scan(program.main)
    return found


class Liveness:
    """`live` has each binding that must run, and each variable whose value is needed.

    It has a function whose result is needed, and (type, tag, position) for a capture of a closure that is read.
    The functions called `kept` lose no call, parameter or result.
    """

    def __init__(self, program: Program, kept: str) -> None:
        self.program = program
        self.closures = {name for name, variant in program.variants.items() if is_of_closures(variant)}
        self.live: set[Hashable] = set()
        self.waiting: dict[Hashable, list[Hashable]] = {}
        self.made: dict[Atom, Binding] = {binding.target: binding for binding in c.walk(*program.bodies)}
        self.pending: list[Hashable] = [program.main.result]
        for function, body in program.functions.items():
            self.need(body.result, given=function)
            for callee, _ in c.tail_calls(body):
                self.need(function, given=callee)  # A call that must drop a result is no tail call.
        watched = [function for function in program.functions if is_traced(function, kept)]
        for function in watched:
            self.pending += [function, *[p for p in program.functions[function].parameters if p.type != UNIT]]
        for binding in _essential(program, self.made, watched):
            cell = self.made.get(binding.arguments[0]) if binding.operator == c.Prim(":=") else None
            if cell and cell.operator == c.Prim("ref"):
                self.need(binding, given=cell.target)  # A write is dead if the cell has no other use.
            else:
                self.pending.append(binding)
        while self.pending:
            if (node := self.pending.pop()) not in self.live:
                self.live.add(node)
                self.pending += self.waiting.pop(node, ())
                if isinstance(node, Binding):
                    self.visit(node)
                elif isinstance(node, c.Var) and node in self.made:
                    self.pending.append(self.made[node])

    def need(self, node: Hashable, given: Hashable) -> None:
        (self.pending if given in self.live else self.waiting.setdefault(given, [])).append(node)

    def is_closure(self, name: str, tag: int | None) -> bool:
        return tag is not None and name in self.closures

    def visit(self, binding: Binding) -> None:
        target, arguments = binding.target, binding.arguments
        match binding.operator:
            case c.Prim() | c.Field() | c.MakeTuple():
                self.pending += arguments
            case c.Call(function) | c.Closure(function):
                parameters = self.program.functions[function].parameters
                for parameter, argument in zip(parameters, arguments, strict=False):
                    self.need(argument, given=parameter)
                self.pending += parameters[len(arguments) :]
                self.need(function, given=binding if isinstance(binding.operator, c.Closure) else target)
            case c.Construct(tag) if self.is_closure(target.type.name, tag):
                for position, argument in enumerate(arguments):
                    self.need(argument, given=(target.type.name, tag, position))
            case c.If() | c.Match():
                self.pending += arguments
                for block in binding.blocks:
                    self.need(block.result, given=binding if target.type == UNIT else target)
                for case, block in zip(getattr(binding.operator, "tags", ()), binding.blocks, strict=False):
                    for position, field in enumerate(block.parameters):
                        self.need((arguments[0].type.name, case, position), given=field)
            case _:
                self.pending += [*arguments, *[block.result for block in binding.blocks]]
