"""Calls whose adjoint is known before they start. The callee can then run both its passes at once, and saves nothing.

That is so where the result is only added up, and scaled by what is there already:

    a * minor rest - others    gives the call of `minor` the adjoint    times a d_y
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.types import FLOAT
from nablam.passes.ad.pullback.layout import Layout
from nablam.passes.analysis.flow import within

# For each operand in which a primitive is linear, the other one being fixed.
_LINEAR: Mapping[c.Operator, Sequence[int]] = {
    **{c.Prim(name): (0, 1) for name in ("+.", "-.", "*.", "times")},
    **{c.Prim(name): (0,) for name in ("~-.", "/.")},
}
_DEFER = c.Region("#defer")
_SUMS = (c.Prim("+."), c.Prim("-."))


class Way(NamedTuple):
    """How a result gets out: through each of `steps`, a binding and an operand of it, and then to `seed`.

    With no seed it is the result of the function.
    """

    steps: Sequence[tuple[Binding, int]]
    seed: Atom | None


def early_functions(
    layout: Layout, bodies: Mapping[Function, Block], loops: Collection[Function]
) -> dict[Function, dict[Binding, Way]]:
    """The recursive functions that can run both passes, each with its calls of the others in its recursion.

    Their adjoints arrive before those of the code after them. That only changes the order of a sum, unless a cell
    with an adjoint is overwritten in between, or a rule runs, which might read anything.
    """
    graph, found = {f: c.mentions(body) for f, body in bodies.items()}, dict[Function, dict[Binding, Way]]()
    deferring = reaching([f for f in bodies if any(b.operator == _DEFER for b in c.walk(bodies[f]))], graph)
    for group in components(graph):
        if not is_cyclic(group, graph) or group[0] in deferring:
            continue
        shared = within([shape for f in group for shape in layout.flow.parameters(f)])
        if any(cell in layout.written and layout.changed(cell) for cell in shared):
            continue
        if all(f not in loops and layout.kinds(layout.flow.result(f)) == [f.result] == [FLOAT] for f in group):
            ways = {f: ways_out(bodies[f], group) for f in group}
            if all(len(ways[f]) == sum(callee in group for callee in graph[f]) for f in group):
                found |= ways
    return found


def ways_out(body: Block, callees: Collection[Function]) -> dict[Binding, Way]:
    """The calls of these functions that have one, in the block and in the branches that end it."""
    found: dict[Binding, Way] = {}
    for position, binding in enumerate(body.bindings):
        if isinstance(binding.operator, c.Call) and binding.operator.function in callees:
            if way := _way(Block((), body.bindings[position:], body.result)):
                found[binding] = way
        elif binding is body.tail and isinstance(binding.operator, c.If | c.Match):
            for arm in binding.blocks:
                found |= ways_out(arm, callees)
    return found


def _way(rest: Block) -> Way | None:
    """`rest` starts with the call."""
    value, late, steps = rest.bindings[0].target, set(c.variables(rest)), list[tuple[Binding, int]]()
    users: dict[Atom, list[Binding | None]] = {}
    for binding in c.walk(rest):
        for atom in binding.arguments if binding.operator != c.Prim("#primal") else ():
            users.setdefault(atom, []).append(binding)
        for block in binding.blocks:
            users.setdefault(block.result, []).append(binding)
    users.setdefault(rest.result, []).append(None)
    while len(users.get(value, ())) == 1:
        (user,) = users[value]
        if user is None:
            return Way(steps, None)
        if user.operator == c.Prim("#seed") and user.arguments[1] not in late:
            return Way(steps, user.arguments[1]) if user in _deferred(rest) else None
        position = user.arguments.index(value) if value in user.arguments else None
        if position is None or position not in _LINEAR.get(user.operator, ()) or user not in rest.bindings:
            return None
        if user.operator not in _SUMS and any(other in late for other in user.arguments if other is not value):
            return None
        steps.append((user, position))
        value = user.target
    return None


def _deferred(block: Block) -> list[Binding]:
    """What the backward pass is sure to run, once."""
    return [b for binding in block.bindings if binding.operator == _DEFER for b in binding.blocks[0].bindings]
