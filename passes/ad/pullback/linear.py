"""Variants whose adjoints travel by value: inputs that the call only takes apart, each part exactly once.

The adjoint of such a value is a value of its type. A match on it is reversed by the constructor, so nothing is copied
on the way in and no cell is made.

    match t with Node (l, r) -> …    is reversed by    let d_t = Node (d_l, d_r)
"""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block
from nablam.lang.graphs import components
from nablam.lang.types import FLOAT, holding
from nablam.passes.ad.activity import Activity
from nablam.passes.analysis.flow import Shape, within

if TYPE_CHECKING:
    from nablam.passes.ad.pullback.layout import Layout, Leaf


class _NotLinear(Exception):
    pass


def candidates(activity: Activity) -> set[Shape]:
    """The variants in inputs that hold floats only directly, or in other such variants."""
    flow, variants, found = activity.flow, activity.program.variants, set()
    has_cell, entries = holding(variants, "array", "ref"), [activity.program.functions[f] for f in activity.entries]
    for region in c.walk(*entries):
        root = flow.shape(region.target)
        if region.operator == c.Region("#track") and root.type.name in variants and not has_cell(root.type):
            parts = [part for part in within([root]) if part.type != FLOAT and activity.has_float(part.type)]
            if all(part.type.name in variants and part in activity.changed for part in parts):
                found.update(parts)
    return found


def is_linear(layout: "Layout", activity: Activity) -> bool:
    """Whether the values of `layout.linear` come only from inputs, and each goes once to a call or a match."""
    bodies = {f: activity.program.functions[f] for f in activity.inside}
    checker = _Checker(layout, activity)
    try:
        for function, body in bodies.items():
            checker.refuse(body.parameters if function in activity.entries else ())
            checker.block(body)
        for circle in components({f: [callee for callee, _ in c.tail_calls(body)] for f, body in bodies.items()}):
            checker.refuse([p for f in circle for p in bodies[f].parameters] if len(circle) > 1 else ())
    except _NotLinear:
        return False
    return True


class _Checker:
    def __init__(self, layout: "Layout", activity: Activity) -> None:
        self.layout, self.activity = layout, activity
        self.holders = layout.flow.around(layout.linear)

    def held(self, *atoms: Atom) -> list["Leaf"]:
        return [leaf for atom in atoms for leaf in self.layout.leaves(atom) if leaf.type != FLOAT]

    def refuse(self, atoms: Iterable[Atom]) -> None:
        if any(self.layout.flow.shape(atom) in self.holders for atom in atoms):
            raise _NotLinear

    def block(self, block: Block) -> Counter["Leaf"]:
        """How often it uses each value from outside."""
        used, own = Counter["Leaf"](), self.held(*block.parameters)
        self.refuse([block.result])
        for binding in block.bindings:
            if isinstance(binding.operator, c.Region) and binding.operator.name != "#run":
                self.plain(binding)
                own += self.held(binding.target)
            elif binding.target not in self.layout.aliases:
                used += self.binding(binding)
        if any(used.pop(leaf, 0) != 1 for leaf in own):
            raise _NotLinear
        return used

    def binding(self, binding: Binding) -> Counter["Leaf"]:
        operator, given = binding.operator, Counter(self.held(*binding.arguments))
        self.refuse([binding.target])
        if isinstance(operator, c.Call) and operator.function in self.activity.inside:
            return given
        arms = [self.block(block) for block in binding.blocks]
        if isinstance(operator, c.Match) and given:
            arms = [arm if tag is None else arm + given for tag, arm in zip(operator.tags, arms, strict=True)]
        else:
            self.refuse(binding.arguments)
        if any(arm != arms[0] or (arm and c.is_loop(binding)) for arm in arms):
            raise _NotLinear
        return arms[0] if arms else Counter()

    def plain(self, binding: Binding) -> None:
        """Code that is not differentiated may only make inputs and read their adjoints."""
        flow = self.layout.flow
        if binding.operator in (c.Region("#track"), c.Region("#adjoint")):
            source, target = binding.arguments[0], binding.target
            own, other = (target, source) if binding.operator == c.Region("#track") else (source, target)
            if flow.shape(own) in self.layout.linear and flow.shape(other) not in self.activity.changed:
                return
            self.refuse([source, target])
        if not isinstance(binding.operator, c.Region | c.Field | c.MakeTuple):
            self.refuse([binding.target, *binding.arguments])
        for block in binding.blocks:
            for inner in block.bindings:
                self.plain(inner)
