"""Which code lies between a `raise` and a handler that can catch it.

A set of exceptions is a mask, with a bit for each tag. What the handlers catch goes down the calls, and what is raised
and in that mask comes back up.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Program
from nablam.lang.exceptions import raised_by
from nablam.lang.primitives import BARRIERS, CONTROL
from nablam.passes.analysis.flow import PARAMETER, RESULT, Flow, arrows

ANY = -1


class Handlers:
    """`serious` has the functions, bindings, bodies of a `try`, sets and answer types that such an exception can leave.

    `lost` has the exceptions that are on their way to a handler in one run of some code, and meet none in another.
    """

    def __init__(self, program: Program) -> None:
        self.flow = Flow(program)
        bindings = list(c.walk(*program.bodies))
        self.constructs: dict[Atom, Binding] = {b.target: b for b in bindings if isinstance(b.operator, c.Construct)}
        self.sites: dict[Hashable, int] = {binding: mask for binding in bindings if (mask := self.raised_at(binding))}
        tries = [binding for binding in bindings if isinstance(binding.operator, c.Try)]
        catches = {each.blocks[0]: _caught_by(each.blocks[2]) for each in tries}
        graph = self.graph(tries)

        down = {node: [(inner, ANY) for inner in inners] for node, inners in graph.items()}
        caught = _spread(catches, down, lambda _: ANY)
        up: dict[Hashable, list[tuple[Hashable, int]]] = defaultdict(list)
        for node, inners in graph.items():
            for inner in inners:
                up[inner] += [] if inner in catches else [(node, ANY)]
        for body, _, handler in [each.blocks for each in tries]:
            up[body] += _reraises(handler, handler.parameters[0], ANY)
            self.sites |= {site: 0 for site, _ in up[body]}
        self.serious = _spread(self.sites, up, lambda node: caught.get(node, 0))
        self.lost = 0
        for node, mask in self.serious.items():
            self.lost |= self.sites.get(node, 0) & ~mask
            for outer, passed in up.get(node, ()):
                self.lost |= mask & passed & ~caught.get(outer, 0)

    def raised_at(self, binding: Binding) -> int:
        if binding.operator in (c.Prim("raise"), c.Prim("_raise")):
            made = self.constructs.get(binding.arguments[0])
            return 1 << made.operator.tag if made and isinstance(made.operator, c.Construct) else ANY
        exception = raised_by(binding.operator)
        return 1 << exception.tag if exception else 0

    def graph(self, tries: Iterable[Binding]) -> dict[Hashable, list[Hashable]]:
        """What runs what. A `reset` and a continuation both run all that gives an answer of their type."""
        flow, bodies = self.flow, self.flow.program.bodies
        graph = defaultdict(list, flow.run_graph(BARRIERS | CONTROL))
        for binding in tries:
            body, returned, raised = binding.blocks
            graph[binding], graph[body] = [body, *returned.bindings, *raised.bindings], [*body.bindings]
        for binding in c.applications(BARRIERS, *bodies):
            graph[binding] = [*arrows(flow.shape(binding.arguments[0]))]  # No exception gets out of a custom rule.
        for binding in c.applications(["_smooth_vjp"], *bodies):
            graph[binding] = []  # The library has checked the sizes.
        for binding in c.applications(CONTROL, *bodies):
            function = flow.shape(binding.arguments[0])
            answer, graph[binding] = function.type.arguments[RESULT], []
            graph[answer].append(function)
            graph[binding if binding.operator == c.Prim("reset") else function.item(PARAMETER)].append(answer)
        return graph


def _caught_by(handler: Block) -> int:
    """All but what the handler only raises again."""
    (exception,), mask = handler.parameters, 0
    if not (match := handler.tail) or not _is_match_on(match, exception):
        return ANY
    for case, tags in _cases(match):
        if not (case.tail and len(case.bindings) == 1 and _is_raise_of(case.tail, exception)):
            mask |= tags
    return mask if all(isinstance(b.operator, c.Define) for b in handler.bindings[:-1]) else ANY


def _reraises(block: Block, exception: Atom, mask: int) -> Iterator[tuple[Binding, int]]:
    """Where a handler raises its own exception, and which that can be there."""
    for binding in block.bindings:
        if _is_raise_of(binding, exception):
            yield binding, mask
        inner = _cases(binding) if _is_match_on(binding, exception) else [(each, ANY) for each in binding.blocks]
        for each, tags in inner:
            yield from _reraises(each, exception, mask & tags)


def _is_raise_of(binding: Binding, exception: Atom) -> bool:
    return binding.operator == c.Prim("raise") and binding.arguments[0] is exception


def _is_match_on(binding: Binding, exception: Atom) -> bool:
    return isinstance(binding.operator, c.Match) and binding.arguments[0] is exception


def _cases(match: Binding) -> list[tuple[Block, int]]:
    assert isinstance(match.operator, c.Match)
    others = ~sum(1 << tag for tag in match.operator.tags if tag is not None)
    return [(b, others if tag is None else 1 << tag) for b, tag in zip(match.blocks, match.operator.tags, strict=True)]


def _spread(
    start: Mapping[Any, int], edges: Mapping[Hashable, list[tuple[Hashable, int]]], admits: Callable[[Hashable], int]
) -> dict[Hashable, int]:
    """The mask of each node that has one, where an edge and a node each let through only their own."""
    masks: dict[Hashable, int] = {}
    pending = list(start.items())
    while pending:
        node, mask = pending.pop()
        if new := mask & admits(node) & ~masks.get(node, 0):
            masks[node] = masks.get(node, 0) | new
            pending += [(other, new & passed) for other, passed in edges.get(node, ())]
    return masks
