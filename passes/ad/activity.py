"""Activity analysis: which floats can depend on the input of a derivative call.

The code that the calls differentiate is *inside*. A float is active if a marker makes it so or if inside code moves
an active float into it. Data keeps one representation wherever it goes, so a captured array that inside code fills
is active outside too, where code reads its values and writes constants.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Self

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Binding, Block, Function, Program
from nablam.lang.forms import forms
from nablam.lang.graphs import reachable, reaching
from nablam.lang.primitives import BARRIERS, CUSTOM, PRIMITIVES, Primitive
from nablam.lang.types import FLOAT, holding
from nablam.passes.ad.boundary import ACTIVATING, CONSUMING, isolate
from nablam.passes.analysis.flow import Flow, Shape, within

_START, _PLAIN = c.Prim("#start"), c.Region("#plain")
_WANT_PLAIN_FLOATS = (
    BARRIERS - {"checkpoint"}
    | {"_backward"}
    | {name for name, row in PRIMITIVES.items() if "float array" in row.signature}
)


def entries_of(program: Program) -> list[Function]:
    """The functions that derivative calls have become."""
    return [f for f, body in program.functions.items() if any(b.operator == _START for b in body.bindings)]


def tracked(block: Block) -> Iterator[Binding]:
    """All but the bindings under `#plain`."""
    pending = [block]
    while pending:
        for binding in pending.pop().bindings:
            if binding.operator not in (_PLAIN, c.Region("#keep")):
                yield binding
                pending += binding.blocks


def is_custom(binding: Binding) -> bool:
    return isinstance(binding.operator, c.Prim) and binding.operator.name in CUSTOM


def inside_of(program: Program, through_smooth: bool = False) -> dict[Function, None]:
    """The entries and what they reach, but not the two functions of a custom rule."""

    def skipped(rule: Binding) -> tuple[c.Atom, ...]:
        return rule.arguments[int(through_smooth and rule.operator == c.Prim("_smooth_vjp")) : 2]

    def callees(function: Function) -> list[Function]:
        bindings = list(tracked(program.functions[function]))
        ruled = {a for b in bindings if is_custom(b) for a in skipped(b)}
        calls = [b.operator for b in bindings if b.target not in ruled]
        return [o.function for o in calls if isinstance(o, c.Call | c.Closure) and o.function in program.functions]

    return reachable(entries_of(program), callees)


class Activity:
    """`active` holds the shapes of active floats, and `changed` those of everything that has one inside."""

    def __init__(self, program: Program, primitives: Mapping[str, Primitive] = PRIMITIVES) -> None:
        self.program, self.entries, self.inside = program, entries_of(program), inside_of(program)
        self.flow = flow = Flow(program, primitives)
        seeds = [flow.shape(binding.target) for binding in self.uses_of(ACTIVATING)]
        activating = [f for f, body in program.functions.items() if c.applications(ACTIVATING, body)]
        self.has_float = cache(holding(program.variants, "float"))
        moves = self.moves({*self.inside, *activating})
        self.active = reachable(seeds, moves.__getitem__)
        self.changed = flow.around(self.active)

    def keep_useful(self) -> Self:
        """A float need not be active if no result of a call can depend on it."""
        results = [self.flow.shape(binding.arguments[0]) for binding in self.uses_of(CONSUMING)]
        useful = reaching(results, _graph(chain(*self.flow.edges.values())))
        self.active = {shape: None for shape in self.active if shape in useful}
        self.changed = self.flow.around(self.active)
        return self

    def moves(self, functions: Collection[Function]) -> dict[Shape, list[Shape]]:
        """Where these functions move each float. A custom rule links every input to every output."""
        graph = _graph(edge for function in functions for edge in self.flow.edges[function])
        for binding in (b for f in functions for b in tracked(self.program.functions[f])):
            if is_custom(binding):
                for source in self.with_floats(binding.arguments[2]):
                    graph[source] += self.with_floats(binding.target)
        return graph

    def with_floats(self, atom: c.Atom) -> list[Shape]:
        """Its floats, and all that has floats inside: a part that no code takes out has no shape."""
        return [shape for shape in within([self.flow.shape(atom)]) if self.has_float(shape.type)]

    def uses_of(self, names: Collection[str]) -> list[Binding]:
        return c.applications(names, *self.program.bodies)

    def escaping(self) -> dict[Shape, None]:
        """What a call can leave behind: all that is in a cell which it can reach from its captures, and can write."""
        captured = within([shape for entry in self.entries for shape in self.flow.parameters(entry)])
        return within([shape for shape in captured if shape.written])

    def leaves_floats_behind(self) -> bool:
        """Whether a call may write an active float into a cell that outlives it."""
        return any(cell in self.changed for cell in self.flow.written_by(self.entries) & self.escaping().keys())

    def fixed_boundaries(self) -> set[Binding]:
        """The primitives that need plain floats in some data that has become active."""
        return {
            binding
            for binding in self.uses_of(_WANT_PLAIN_FLOATS)
            for atom in (*binding.arguments, binding.target)
            if atom.type != FLOAT and self.flow.shape(atom) in self.changed
        }


def analyse(program: Program) -> Activity:
    """The floats that a strategy must track."""
    return Activity(program).keep_useful()


def isolate_boundaries(program: Program) -> Program:
    """The program with copies where a primitive needs plain floats in data that has become active."""
    fixed = c.applications(_WANT_PLAIN_FLOATS, *program.bodies) and analyse(program).fixed_boundaries()
    return isolate(program, fixed) if fixed else program


def with_active_marked(program: Program) -> Program:
    """For the dump of a step. One with no marker left must read back, so it has no marks."""
    if "marker" not in forms(program):
        return program
    activity = analyse(program)
    return evolve(
        program, active={v for v in c.variables(*program.bodies) if activity.flow.shape(v) in activity.changed}
    )


def _graph(edges: Iterable[tuple[Shape, Shape]]) -> dict[Shape, list[Shape]]:
    graph = defaultdict(list)
    for source, target in edges:
        graph[source.root].append(target.root)
    return graph
