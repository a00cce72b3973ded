"""Activity analysis: which floats can depend on the input of a derivative call.

The code that the calls reach is copied, and the copy is *inside*. A float is active if a marker makes it so or if
inside code moves an active float into it. Data keeps one representation wherever it goes, so a captured array that
inside code fills is active outside too, where code reads its values and writes constants.
"""

from collections.abc import Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import reachable, reaching
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, Type
from nablam.passes.ad.boundary import ACTIVATING, WITH_MARKERS
from nablam.passes.flow import Flow, Shape


def copy_inside(
    program: Program, entries: Sequence[Function], context: Type, suffix: str
) -> tuple[Program, set[Function]]:
    """Give the entries their own copy of what they reach, with the context as a first parameter."""
    bodies = program.functions
    reached = reachable(entries, lambda function: c.mentions(bodies[function]) if function in bodies else ())
    copier = _Copier()
    for f in reached:
        if f in bodies and f not in entries:
            name = f"{f.name.removeprefix('apply_')}_{suffix}"
            copier.copies[f] = Function(name, (context, *f.parameters), f.result, f.span, f.origin)
    inside = {entry: copier.entry(bodies[entry]) for entry in entries}
    for f, copy in copier.copies.items():
        body = bodies[f]
        inside[copy] = copier.entry(Block((Var("context", context), *body.parameters), body.bindings, body.result))
    return c.prune(Program(program.variants, bodies | inside, program.main)), set(inside)


class _Copier(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.copies: dict[Function, Function] = {}

    def entry(self, body: Block) -> Block:
        self.context = body.parameters[0]
        return self.block(body)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if isinstance(operator, c.Call | c.Closure) and operator.function in self.copies:
            arguments = [self.atom(self.context), *self.arguments(binding)]
            return self.emit(
                evolve(operator, function=self.copies[operator.function]), arguments, target.type, name=target.name
            )
        return super().binding(binding)


class Activity:
    """`active` holds the shapes of active floats, and `changed` those of everything that has one inside."""

    def __init__(self, program: Program, inside: set[Function]) -> None:
        self.program, self.inside = program, inside
        self.flow = flow = Flow(program, WITH_MARKERS)
        edges: dict[Shape, list[Shape]] = {}
        for source, target, owner in flow.edges:
            if owner in inside:
                edges.setdefault(source.root, []).append(target.root)
        seeds = [flow.shape(binding.target) for binding in self.uses_of(ACTIVATING)]
        self.active = reachable(seeds, lambda shape: edges.get(shape, ()))
        self.changed = reaching(self.active, {shape: list(shape.successors()) for shape in flow.all_shapes()})

    def uses_of(self, names: frozenset[str]) -> list[Binding]:
        return [b for b in c.walk(*self.program.bodies) if isinstance(b.operator, c.Prim) and b.operator.name in names]

    def escaping(self, entries: Sequence[Function]) -> dict[Shape, None]:
        """What a call can leave behind: all that is in a cell which it can reach from its captures, and can write."""
        captured = reachable([shape for entry in entries for shape in self.flow.parameters(entry)], Shape.successors)
        return reachable([shape for shape in captured if shape.written], Shape.successors)

    def fixed_boundaries(self) -> set[Binding]:
        """The primitives that need plain floats in some data that has become active."""
        return {
            binding
            for binding in self.uses_of(DERIVATIVES | {"read_csv"})
            for atom in (*binding.arguments, binding.target)
            if atom.type != FLOAT and self.flow.shape(atom) in self.changed
        }
