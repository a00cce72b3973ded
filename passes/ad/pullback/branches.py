"""A branch is reversed by the same branch. What an arm saves comes out beside its result, in slots that arms share.

if c then exp x else x    becomes    let (y, saved) = if c then let e = exp x in (e, e) else (x, 0.0) in …
                                     let d_x = if c then times saved d_y else d_y
"""

from collections import defaultdict
from functools import partial
from itertools import count

from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.types import Type
from nablam.passes.ad.pullback.places import ZERO
from nablam.passes.ad.pullback.scopes import Scope, Scopes


def reverse_branch(w: Scopes, binding: Binding) -> Atom:
    def arm_of(case: Block) -> Scope:
        fields = w.case_fields(case)
        return w.scope(lambda: w.body(w.enter_case(case, fields)), fields, fields, w.layout.leaving(case))

    def arm_forward(arm: Scope) -> Atom:
        saves = _slots(w, arm)
        return w.pack([w.resume(arm), *[w.fill(type_, saves.get((type_, n))) for type_, n in slots]])

    def backward() -> None:
        def arm_backward(arm: Scope, fields: list[Var]) -> Atom:
            saved = [w.open(held[slots[slot]], value) for slot, value in _slots(w, arm).items()]
            found = w.replay(arm, [*saved, *fields, *seeds])
            return w.pack([found.get(leaf, ZERO) for leaf in leaves])

        seeds, leaves, blocks = w.take(binding.target), {leaf: None for arm in arms for leaf in arm.outputs}, []
        for arm in arms:
            fields = [Var(field.name, field.type) for field in arm.forward.parameters]
            blocks.append(w.build(partial(arm_backward, arm, fields), fields))
        w.give(leaves, w.several(binding.operator, subject, blocks, [leaf.name for leaf in leaves]))

    subject, arms = w.arguments(binding), [arm_of(case) for case in binding.blocks]
    slots = {slot: index for index, slot in enumerate({slot: None for arm in arms for slot in _slots(w, arm)})}
    blocks = [w.build(partial(arm_forward, arm), arm.forward.parameters) for arm in arms]
    result, *held = w.several(binding.operator, subject, blocks, [binding.target.name, *["saved"] * len(slots)])
    w.later(backward, any(arm.has_work for arm in arms))
    return result


def _slots(w: Scopes, arm: Scope) -> dict[tuple[Type, int], Var]:
    """A slot is known by its type, and its number among those of that type."""
    numbers: defaultdict[Type, count[int]] = defaultdict(count)
    return {(w.slot(value), next(numbers[w.slot(value)])): value for value in arm.saved}
