"""A branch is reversed by the same branch. What an arm saves comes out beside its result, in slots that arms share.

if c then exp x else x    becomes    let (y, saved) = if c then let e = exp x in (e, e) else (x, 0.0) in …
                                     let d_x = if c then times saved d_y else d_y
"""

from functools import partial

from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.types import Type
from nablam.passes.ad.pullback.layout import adjoint_type
from nablam.passes.ad.pullback.places import ZERO, adjoint_name
from nablam.passes.ad.pullback.scopes import Scope, Scopes


class Branch:
    def __init__(self, writer: Scopes, binding: Binding) -> None:
        self.writer, self.binding = writer, binding
        (self.subject,) = writer.arguments(binding)
        self.arms = [self.arm(case) for case in binding.blocks]
        self.slots: list[Type] = []
        self.saves = [self.assign_slots(arm) for arm in self.arms]

    def arm(self, case: Block) -> Scope:
        w, fields = self.writer, self.writer.case_fields(case)
        return w.scope(
            lambda: w.body(w.enter_case(case, fields)), fields, case.result, w.width(self.binding.target), fields
        )

    def assign_slots(self, arm: Scope) -> dict[int, Var]:
        saves: dict[int, Var] = {}
        for value in arm.saved:
            slot = self.writer.slot(value)
            free = next((i for i, other in enumerate(self.slots) if other == slot and i not in saves), len(self.slots))
            self.slots[free : free + 1], saves[free] = [slot], value
        return saves

    def forward(self) -> Atom:
        def arm_forward(arm: Scope, saves: dict[int, Var]) -> Atom:
            return w.pack([w.resume(arm), *[w.fill(slot, saves.get(i)) for i, slot in enumerate(self.slots)]])

        w, name = self.writer, self.binding.target.name
        pairs = zip(self.arms, self.saves, strict=True)
        blocks = [w.build(partial(arm_forward, arm, saves), arm.forward.parameters) for arm, saves in pairs]
        whole = w.emit(self.binding.operator, [self.subject], blocks[0].result.type, blocks, "" if self.slots else name)
        self.held = [w.field(whole, 1 + i, "saved") for i in range(len(self.slots))]
        w.later(self.backward, any(arm.has_work for arm in self.arms))
        return w.field(whole, 0, name) if self.slots else whole

    def backward(self) -> None:
        def arm_backward(arm: Scope, saves: dict[int, Var], fields: list[Var]) -> Atom:
            found = w.replay(arm, [*[w.open(self.held[i], value) for i, value in saves.items()], *fields, *seeds])
            return w.pack([found.get(leaf, ZERO) for leaf in leaves])

        w, blocks = self.writer, []
        seeds = [amount or ZERO for amount in w.take(self.binding.target)]
        leaves = list({leaf: None for arm in self.arms for leaf in arm.outputs})
        for arm, saves in zip(self.arms, self.saves, strict=True):
            fields = [Var(field.name, field.type) for field in arm.forward.parameters]
            blocks.append(w.build(partial(arm_backward, arm, saves, fields), fields))
        names = [adjoint_name(variable) for variable, _ in leaves]
        whole = w.emit(
            self.binding.operator,
            [self.subject],
            adjoint_type(len(leaves)),
            blocks,
            "".join(names[:1]) * (len(names) == 1),
        )
        w.pass_on(leaves, [whole] if len(names) == 1 else [w.field(whole, i, name) for i, name in enumerate(names)])
