"""Which of the marked loops of a nest to run in lanes, by a rough count of cycles for a turn."""

from collections.abc import Collection

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block
from nablam.lang.effects import reads, writes
from nablam.lang.types import FLOAT
from nablam.runtime.native.lanes.arithmetic import vector_form
from nablam.runtime.native.lanes.plan import Pace, Plan, Unfit, fails, is_function, lanes_of, words

WIDTH = 8  # Lanes.
TURNS = 24  # Of a loop, whose real number is not known.
START, FUNCTION, GATHER, ACROSS, COPY = 8, 25, 16, 4, 3


def chosen_plans(*bodies: Block) -> dict[Binding, Plan]:
    chooser, chosen = _Chooser(*bodies), {}
    pending = [binding for body in bodies for binding in body.bindings]
    while pending:
        binding = pending.pop()
        if lanes_of(binding):
            chooser.plain(binding)
        if binding in chooser.plans:
            chosen[binding] = chooser.plans[binding]
        else:
            pending += [inner for block in binding.blocks for inner in block.bindings]
    return chosen


class _Chooser:
    """`plans` are those of the loops that are quicker in lanes than with the best choice inside them."""

    def __init__(self, *bodies: Block) -> None:
        searches = {binding.target for binding in c.walk(*bodies) if isinstance(binding.operator, c.Loop)}
        self.found = {
            b.target for b in c.walk(*bodies) if isinstance(b.operator, c.Field) and b.arguments[0] in searches
        }
        self.plans: dict[Binding, Plan] = {}
        self._costs: dict[Binding, float] = {}

    def plain(self, binding: Binding) -> float:
        if binding not in self._costs:
            self._costs[binding] = self._plain(binding)
        return self._costs[binding]

    def _plain(self, binding: Binding) -> float:
        blocks = [sum(map(self.plain, block.bindings)) for block in binding.blocks if not fails(block)]
        if not c.is_loop(binding):
            return 0.4 + max(blocks, default=0) + FUNCTION * is_function(binding)
        try:
            plan = Plan(binding) if lanes_of(binding) else None
        except Unfit:
            plan = None
        turn = sum(blocks)
        if any(state.type == FLOAT for state in binding.blocks[0].parameters):
            turn = max(turn, 2.5)  # Each turn waits for the one before.
        elif _compiler_vectorises(binding) and not (plan and plan.delayed):  # It does not where two sums overlap.
            return START + TURNS * turn / 4
        if plan and (together := _in_lanes(plan, plan.turn) / WIDTH + 3 * START / TURNS) < turn:
            self.plans[binding], turn = plan, together
        return START + _turns(binding, self.found) * turn


def _compiler_vectorises(loop: Binding) -> bool:
    """A short loop of plain arithmetic, which branches only on its index."""
    inside, index = list(c.walk(*loop.blocks)), loop.blocks[0].parameters[:1]
    on_index = {binding.target for binding in inside if binding.arguments[:1] == index}
    branches_on_data = any(b.blocks and (c.is_loop(b) or b.arguments[0] not in on_index) for b in inside)
    branches_on_data |= c.Prim("times") in [b.operator for b in inside]  # Its guard is a branch.
    written = {b.arguments[0] for b in inside if writes(b.operator)}
    # It gives up where too many arrays might overlap.
    return len(inside) < 32 and len(written) < 4 and not branches_on_data and not any(map(is_function, inside))


def _turns(loop: Binding, found: Collection[Atom]) -> int:
    """A loop between bounds that a search has `found` is likely to be short."""
    return 1 if len(loop.arguments) > 1 and all(end in found for end in loop.arguments[:2]) else TURNS


def _in_lanes(plan: Plan, block: Block) -> float:
    total = 0.0
    for binding in [] if fails(block) else block.bindings:
        inner = sum(_in_lanes(plan, block) for block in binding.blocks)
        total += START + (1 if binding in plan.agreed else TURNS) * max(inner, 2) if c.is_loop(binding) else inner
        total += COPY * TURNS * (binding.target in plan.copied)
        if isinstance(binding.operator, c.Prim) and not plan.is_skipped(binding):
            total += _primitive(plan, binding, binding.operator.name)
    return total


def _primitive(plan: Plan, binding: Binding, name: str) -> float:
    if (reads(binding.operator) or writes(binding.operator)) and len(binding.arguments) > 1:
        (array,), (index,) = map(plan.of, binding.arguments[:2])
        width = len(words(binding.arguments[0].type.arguments[0]))
        if array is not Pace.VARYING and index is Pace.SAME:
            return ACROSS if array is Pace.SAME and writes(binding.operator) else 0.5
        return 1 if (array, index, width) == (Pace.SAME, Pace.COUNTING, 1) else GATHER * width
    cost = FUNCTION if is_function(binding) else 0.5
    one_by_one = plan.of(binding.target) == [Pace.VARYING] and not vector_form(name, plan.loose)
    return max(cost, 2) * WIDTH if one_by_one else cost
