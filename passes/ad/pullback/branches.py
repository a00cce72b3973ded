"""A branch is reversed by the same branch. What an arm saves comes out beside its result, in slots that arms share.

if c then exp x else x    becomes    let (y, saved) = if c then let e = exp x in (e, e) else (x, 0.0) in …
                                     let d_x = if c then times saved d_y else d_y
"""

from collections import defaultdict
from functools import partial
from itertools import count

from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.types import Type
from nablam.passes.ad.pullback import places, scopes, slots
from nablam.passes.ad.pullback.adjoints import ZERO
from nablam.passes.ad.pullback.scopes import Scope
from nablam.passes.ad.pullback.writer import Writer


def reverse_branch(w: Writer, binding: Binding) -> Atom:
    def arm_of(case: Block) -> Scope:
        fields = places.case_fields(w, binding, case)
        return scopes.both_passes(
            w, lambda: w.body(places.enter_case(w, binding, case, fields)), fields, fields, w.layout.leaving(case)
        )

    def arm_forward(arm: Scope) -> Atom:
        saves = _slots(w, arm)
        return w.pack([scopes.resume(w, arm), *[slots.fill(w, type_, saves.get((type_, n))) for type_, n in shared]])

    def backward() -> None:
        def arm_backward(arm: Scope, fields: list[Var]) -> Atom:
            saved = [slots.unwrap(w, held[shared[slot]], value) for slot, value in _slots(w, arm).items()]
            found = scopes.replay(w, arm, [*saved, *fields, *seeds])
            return w.pack([found.get(leaf, ZERO) for leaf in leaves])

        seeds, leaves, blocks = (
            w.adjoints.take(binding.target),
            {leaf: None for arm in arms for leaf in arm.outputs},
            [],
        )
        for arm in arms:
            fields = [Var(field.name, field.type) for field in arm.forward.parameters]
            blocks.append(w.build(partial(arm_backward, arm, fields), fields))
        w.adjoints.give(leaves, w.several(binding.operator, subject, blocks, [leaf.name for leaf in leaves]))

    subject, arms = w.arguments(binding), [arm_of(case) for case in binding.blocks]
    names = {
        slot: name
        for arm in arms
        for slot, name in zip(_slots(w, arm), slots.names(arm.forward, arm.saved), strict=True)
    }
    shared = {slot: index for index, slot in enumerate(names)}
    blocks = [w.build(partial(arm_forward, arm), arm.forward.parameters) for arm in arms]
    result, *held = w.several(
        binding.operator,
        subject,
        blocks,
        [w.layout.stem(binding.target) if names else binding.target.name, *names.values()],
    )
    w.later(backward, any(arm.has_work for arm in arms))
    return result


def _slots(w: Writer, arm: Scope) -> dict[tuple[Type, int], Var]:
    """A slot is known by its type, and its number among those of that type."""
    numbers: defaultdict[Type, count[int]] = defaultdict(count)
    return {(slots.type_for(w, value), next(numbers[slots.type_for(w, value)])): value for value in arm.saved}
