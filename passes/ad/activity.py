"""Activity analysis: which floats can depend on the input of a derivative call.

The code that the calls differentiate is *inside*. A float is active if a marker makes it so or if inside code moves
an active float into it. Data keeps one representation wherever it goes, so a captured array that inside code fills
is active outside too, where code reads its values and writes constants.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Self

from nablam.lang import core as c
from nablam.lang.core import Binding, Block, Function, Program
from nablam.lang.graphs import reachable, reaching
from nablam.lang.primitives import BARRIERS, Primitive
from nablam.lang.types import FLOAT, holding
from nablam.passes.ad.boundary import ACTIVATING, CONSUMING, WITH_MARKERS
from nablam.passes.ad.sites import is_one_of
from nablam.passes.flow import Flow, Shape


def entries_of(program: Program) -> list[Function]:
    """The functions that derivative calls have become."""
    return [f for f, body in program.functions.items() if any(b.operator == c.Prim("#start") for b in body.bindings)]


def differentiated(block: Block) -> Iterator[Binding]:
    for binding in block.bindings:
        if binding.operator != c.Prim("#plain"):
            yield binding
            for inner in binding.blocks:
                yield from differentiated(inner)


def inside_of(program: Program) -> dict[Function, None]:
    """The entries and what they reach, but not the two functions of a `custom_vjp`."""

    def callees(function: Function) -> list[Function]:
        bindings = list(differentiated(program.functions[function]))
        ruled = {a for b in bindings if b.operator == c.Prim("custom_vjp") for a in b.arguments[:2]}
        calls = [b.operator for b in bindings if b.target not in ruled]
        return [o.function for o in calls if isinstance(o, c.Call | c.Closure) and o.function in program.functions]

    return reachable(entries_of(program), callees)


class Activity:
    """`active` holds the shapes of active floats, and `changed` those of everything that has one inside."""

    def __init__(self, program: Program, primitives: Mapping[str, Primitive] = WITH_MARKERS) -> None:
        self.program, self.entries, self.inside = program, entries_of(program), inside_of(program)
        self.flow = flow = Flow(program, primitives)
        seeds = [flow.shape(binding.target) for binding in self.uses_of(ACTIVATING)]
        activating = [f for f, body in program.functions.items() if not ACTIVATING.isdisjoint(c.primitives_in(body))]
        self.active = self.spread(seeds, {*self.inside, *activating})
        self.changed = self.flow.around(self.active)

    def keep_useful(self) -> Self:
        """A float need not be active if no result of a call can depend on it."""
        edges: dict[Shape, list[Shape]] = {}
        for source, target, _ in self.flow.edges:
            edges.setdefault(source.root, []).append(target.root)
        useful = reaching([self.flow.shape(binding.arguments[0]) for binding in self.uses_of(CONSUMING)], edges)
        self.active = {shape: None for shape in self.active if shape in useful}
        self.changed = self.flow.around(self.active)
        return self

    def spread(self, seeds: Collection[Shape], functions: Collection[Function]) -> dict[Shape, None]:
        """Where these functions can move the floats `seeds`. A `custom_vjp` links every input to every output."""
        edges: dict[Shape, list[Shape]] = {}
        for source, target, owner in self.flow.edges:
            if owner in functions:
                edges.setdefault(source.root, []).append(target.root)
        for binding in (b for f in functions for b in differentiated(self.program.functions[f])):
            if binding.operator == c.Prim("custom_vjp"):
                for source in self.floats(binding.arguments[2]):
                    edges.setdefault(source, []).extend(self.floats(binding.target))
        return reachable(seeds, lambda shape: edges.get(shape, ()))

    def floats(self, atom: c.Atom) -> list[Shape]:
        """Its floats, and all that has floats inside: a part that no code takes out has no shape."""
        has_float = holding(self.program.variants, "float")
        return [shape for shape in reachable([self.flow.shape(atom)], Shape.successors) if has_float(shape.type)]

    def uses_of(self, names: Collection[str]) -> list[Binding]:
        return [binding for binding in c.walk(*self.program.bodies) if is_one_of(binding, names)]

    def escaping(self) -> dict[Shape, None]:
        """What a call can leave behind: all that is in a cell which it can reach from its captures, and can write."""
        captured = reachable([s for entry in self.entries for s in self.flow.parameters(entry)], Shape.successors)
        return reachable([shape for shape in captured if shape.written], Shape.successors)

    def fixed_boundaries(self) -> set[Binding]:
        """The primitives that need plain floats in some data that has become active."""
        return {
            binding
            for binding in self.uses_of(BARRIERS - {"checkpoint"} | {"read_csv"})
            for atom in (*binding.arguments, binding.target)
            if atom.type != FLOAT and self.flow.shape(atom) in self.changed
        }
