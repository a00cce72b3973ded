"""Which of the marked loops of a nest to run in lanes, by a rough count of cycles for a turn."""

from nablam.lang import core as c
from nablam.lang.core import Binding, Block
from nablam.lang.effects import reads, writes
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import FLOAT
from nablam.runtime.native.lanes.arithmetic import EXACT, vector_form
from nablam.runtime.native.lanes.plan import Local, Pace, Plan, Unfit, fails, lanes_of

WIDTH = 8  # Lanes.
TURNS = 24  # Of a loop, whose real number is not known.
START, FUNCTION, GATHER, ACROSS, COPY = 8, 25, 16, 4, 3


def chosen_plans(*bodies: Block) -> dict[Binding, Plan]:
    chooser, chosen = _Chooser(), {}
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


def _is_function(binding: Binding) -> bool:
    """Whether it calls a mathematical function."""
    operator = binding.operator
    return isinstance(operator, c.Prim) and bool(PRIMITIVES[operator.name].partials) and operator.name not in EXACT


class _Chooser:
    """`plans` are those of the loops that are quicker in lanes than with the best choice inside them."""

    def __init__(self) -> None:
        self.plans: dict[Binding, Plan] = {}
        self._costs: dict[Binding, float] = {}

    def plain(self, binding: Binding) -> float:
        if binding not in self._costs:
            self._costs[binding] = self._plain(binding)
        return self._costs[binding]

    def _plain(self, binding: Binding) -> float:
        blocks = [sum(map(self.plain, block.bindings)) for block in binding.blocks if not fails(block)]
        if not c.is_loop(binding):
            return 0.4 + max(blocks, default=0) + FUNCTION * _is_function(binding)
        turn, inside = sum(blocks), list(c.walk(*binding.blocks))
        if any(state.type == FLOAT for state in binding.blocks[0].parameters):
            turn = max(turn, 2)  # Each turn waits for the one before.
        elif len(inside) < 24 and not any(b.blocks or _is_function(b) for b in inside):
            turn /= 4  # The C compiler vectorises it.
        try:
            plan = Plan(binding) if lanes_of(binding) else None
        except Unfit:
            plan = None
        if plan and (together := _in_lanes(plan, plan.turn) / WIDTH + 0.1) < turn:
            self.plans[binding], turn = plan, together
        return 2 * START + TURNS * turn


def _in_lanes(plan: Plan, block: Block) -> float:
    total = 0.0
    for binding in [] if fails(block) else block.bindings:
        operator, kinds = binding.operator, [kind for atom in binding.arguments[:2] for kind in plan.of(atom)]
        inner = sum(_in_lanes(plan, block) for block in binding.blocks)
        total += (
            START + TURNS * max(inner, 2)
            if c.is_loop(binding)
            else inner + COPY * TURNS * (binding.target in plan.copied)
        )
        if plan.is_skipped(binding) or not isinstance(operator, c.Prim):
            continue
        if (reads(operator) or writes(operator)) and (
            Pace.VARYING in kinds or (isinstance(kinds[0], Local) and Pace.COUNTING in kinds)
        ):
            total += GATHER
        elif writes(operator) and kinds == [Pace.SAME, Pace.SAME]:
            total += ACROSS
        elif PRIMITIVES[operator.name].c and plan.of(binding.target) == [Pace.VARYING]:
            whole = vector_form(operator.name, plan.loose)
            total += (FUNCTION if _is_function(binding) else 0.5 if whole else 2) * (1 if whole else WIDTH)
        else:
            total += FUNCTION if _is_function(binding) else 0.5
    return total
