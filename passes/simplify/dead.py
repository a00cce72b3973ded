"""Dead code: bindings, parameters and functions on which neither an effect nor a result depends."""

from collections.abc import Callable

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.types import UNIT


def drop_dead_code(program: Program) -> Program:
    program = c.prune(program)
    return c.prune(_Sweeper(program, _Liveness(program).live).sweep())


def sweep(block: Block, removable: Callable[[Binding], bool], deep: bool = True) -> Block:
    """One block without its unused bindings, of those that are `removable`."""
    live: set[Atom] = set()

    def swept(block: Block) -> Block:
        live.add(block.result)
        kept: list[Binding] = []
        for binding in reversed(block.bindings):
            if binding.target in live or not removable(binding):
                live.update(binding.arguments, () if deep else c.uses(*binding.blocks))
                kept.append(
                    evolve(binding, blocks=tuple([swept(b) for b in binding.blocks]))
                    if deep and binding.blocks
                    else binding
                )
        return Block(block.parameters, tuple(reversed(kept)), block.result)

    return swept(block)


def _essential(program: Program) -> list[Binding]:
    """The bindings that must run even if unused: those that write, may fail, or may not end."""
    found: list[Binding] = []
    impure: set[Function] = set()

    def must_run(binding: Binding) -> bool:
        match binding.operator, binding.arguments:
            case c.Prim("/" | "mod"), (_, Const(divisor)):
                return divisor == 0
            case c.Prim(".()", in_bounds=True), _:
                return False
            case c.Prim(name), _:
                return PRIMITIVES[name].effect >= Effect.FAILS
            case c.Call(function), _:
                return function in impure
        return isinstance(binding.operator, c.Apply | c.While | c.Generate)

    def scan(block: Block) -> bool:
        before = len(found)
        for binding in block.bindings:
            inner = [scan(nested) for nested in binding.blocks]
            if any(inner) or must_run(binding):
                found.append(binding)
        return len(found) > before

    graph = c.call_graph(program.functions)
    for component in components(graph):
        impure.update(component if is_cyclic(component, graph) else ())
        impure.update([function for function in component if scan(program.functions[function])])
    scan(program.main)
    return found


class _Liveness:
    """Reachability in the graph of what needs what. An argument is needed only by its parameter."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.live: set[Atom] = set()
        self.waiting: dict[Atom, list[Atom]] = {}
        self.definitions: dict[Atom, Binding] = {binding.target: binding for binding in c.walk(*program.bodies)}
        self.pending: list[Atom] = [body.result for body in program.bodies]
        for binding in _essential(program):
            cell = self.definitions.get(binding.arguments[0]) if binding.operator == c.Prim(":=") else None
            if cell and cell.operator == c.Prim("ref"):
                self.need(binding.target, given=cell.target)  # A write is dead if the cell has no other use.
            else:
                self.pending.append(binding.target)
        while self.pending:
            atom = self.pending.pop()
            if atom not in self.live:
                self.live.add(atom)
                self.pending += self.waiting.pop(atom, ())
                if atom in self.definitions:
                    self.visit(self.definitions[atom])

    def need(self, atom: Atom, given: Atom) -> None:
        (self.pending if given in self.live else self.waiting.setdefault(given, [])).append(atom)

    def visit(self, binding: Binding) -> None:
        if isinstance(binding.operator, c.Call | c.Closure):
            parameters = self.program.functions[binding.operator.function].parameters
            for parameter, argument in zip(parameters, binding.arguments, strict=False):
                self.need(argument, given=parameter)
            self.pending += parameters[len(binding.arguments) :]
        else:
            self.pending += [*binding.arguments, *[block.result for block in binding.blocks]]


class _Sweeper:
    def __init__(self, program: Program, live: set[Atom]) -> None:
        self.program, self.live = program, live
        self.signatures: dict[Function, Function] = {}
        names = {function.name for function in program.functions}
        for f, body in program.functions.items():
            types = tuple([parameter.type for parameter in body.parameters if parameter in live]) or (UNIT,)
            # An `apply` that has taken in its only function goes by that one's name.
            name = f.name if f.name.removeprefix("apply_") in names else f.name.removeprefix("apply_")
            self.signatures[f] = Function(name, types, f.result, f.span, f.origin)

    def sweep(self) -> Program:
        functions = {}
        for function, body in self.program.functions.items():
            parameters = tuple([p for p in body.parameters if p in self.live]) or (Var("", UNIT),)
            functions[self.signatures[function]] = Block(parameters, self.block(body).bindings, body.result)
        return Program(self.program.variants, functions, self.block(self.program.main))

    def block(self, block: Block) -> Block:
        bindings = [self.binding(binding) for binding in block.bindings if binding.target in self.live]
        return Block(block.parameters, tuple(bindings), block.result)

    def binding(self, binding: Binding) -> Binding:
        operator, arguments = binding.operator, binding.arguments
        if isinstance(operator, c.Call | c.Closure):
            parameters = self.program.functions[operator.function].parameters
            arguments = tuple([a for p, a in zip(parameters, arguments, strict=False) if p in self.live])
            arguments = arguments or ((NOTHING,) if isinstance(operator, c.Call) else ())
            operator = type(operator)(self.signatures[operator.function])
        elif not binding.blocks:
            return binding
        return Binding(
            binding.target, operator, arguments, tuple([self.block(b) for b in binding.blocks]), binding.span
        )
