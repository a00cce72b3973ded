"""Which code can meet a `shift`, and for answers of which types it runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from attrs import define, field

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Program
from nablam.lang.diagnostics import Error
from nablam.lang.graphs import components, reachable, reaching
from nablam.lang.primitives import BARRIERS, CONTROL
from nablam.lang.types import Type
from nablam.passes.analysis.flow import RESULT, Flow, Shape, arrows


@define(eq=False)
class Region:
    """Serious code that hands continuations to each other, and so returns one type.

    `declared` has the answer types of its shifts and resets. `answers` adds the results of its runs with no `reset`.
    """

    declared: set[Type] = field(factory=set)
    answers: list[Shape] = field(factory=list)
    always_delimited: bool = True

    @property
    def is_mixed(self) -> bool:
        return len(self.declared) > 1


class Answers:
    """`serious` has the functions and bindings that can meet a `shift`, and `passing` the sets with such a function.

    It does not look through `reset` or a derivative call: no `shift` gets out of those.
    """

    def __init__(self, program: Program) -> None:
        self.flow = flow = Flow(program)
        self.graph, self.shifts = flow.run_graph(), c.applications(["shift"], *program.bodies)
        self.serious = reaching(self.shifts, self.graph)
        self.passing = {s: found for s in flow.parts if (found := [f for f in s.callees() if f in self.serious])}
        bodies = [flow.shape(binding.arguments[0]) for binding in c.applications(CONTROL, *program.bodies)]
        self.delimited = [body for body in bodies if body in self.passing]
        operands = [arrows(flow.shape(a)) for b in c.applications(BARRIERS, *program.bodies) for a in b.arguments]
        barriers = [(own, sets[-1]) for sets in operands if (own := [s for s in sets if s in self.passing])]

        joined = [[node, *[n for n in self.graph.get(node, ()) if n in self.serious]] for node in self.serious]
        joined += [[shape, *functions] for shape, functions in self.passing.items()]
        self.regions = _regions([*joined, *[own for own, _ in barriers]])
        for node, body in [*[(b, flow.shape(b.arguments[0])) for b in self.shifts], *[(s, s) for s in self.delimited]]:
            self.regions[node].declared.add(body.item(RESULT).type)
            self.regions[node].answers.append(body.item(RESULT))
        outside: list[tuple[Hashable, Shape]] = [(own[0], last.item(RESULT)) for own, last in barriers]
        outside += [(b, flow.shape(b.target)) for b in program.main.bindings if b in self.serious]
        for root, result in outside:
            self.regions[root].answers.append(result)
            self.regions[root].always_delimited = False

    def check(self) -> None:
        """Refuse a `shift` that only resets with another answer type can be around."""
        roots: dict[Type, list[Hashable]] = defaultdict(list)
        for body in self.delimited:
            if self.regions[body].is_mixed:
                roots[body.item(RESULT).type] += self.passing[body]
        under = {type_: reachable(found, lambda node: self.graph.get(node, ())) for type_, found in roots.items()}
        for shift in self.shifts:
            own, around = shift.arguments[0].type.arguments[RESULT], [t for t in under if shift in under[t]]
            if around and own not in around:
                message = messages.other_answer(messages.answer_text(own)) + messages.answer_text(around[0])
                raise Error("type", message, shift.span, messages.ANNOTATE_ANSWER)


def _regions(groups: Iterable[Sequence[Hashable]]) -> dict[Hashable, Region]:
    """The region of each node, where the nodes of a group share one."""
    graph: dict[Hashable, list[Hashable]] = defaultdict(list)
    for first, *others in groups:
        graph[first] += others
        for other in others:
            graph[other].append(first)
    return {node: region for nodes in components(graph) for region in [Region()] for node in nodes}
