"""Sums whose partial sums nothing reads: `a.(k) <- a.(k) + x`, and a state of a loop that is only added to."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.effects import writes

_SIGNS = {c.Prim("+."): "+", c.Prim("-."): "-", c.Prim("+"): "+", c.Prim("-"): "-"}


class Addend(NamedTuple):
    """What is added or taken away. `path` leads to a component, where the sum is a tuple."""

    path: tuple[int, ...]
    sign: str
    amount: Atom


class Accumulation(NamedTuple):
    """`steps` are the bindings between `read` and `store` that have a partial sum."""

    read: Binding
    store: Binding
    steps: list[Binding]
    addends: list[Addend]


def accumulations(*blocks: Block) -> dict[Binding, Accumulation]:
    """By the store, those in the blocks at any depth."""
    found, uses = {}, Counter(c.uses(*blocks))
    for block in [*blocks, *[inner for binding in c.walk(*blocks) for inner in binding.blocks]]:
        made: dict[Atom, Binding] = {}
        last_reads: dict[tuple[Atom, object], Binding] = {}  # Since the last binding that may write.
        for binding in block.bindings:
            made[binding.target] = binding
            if binding.operator == c.Prim(".()"):
                last_reads[_cell(binding)] = binding
            elif binding.operator == c.Prim(".()<-") and (read := last_reads.get(_cell(binding))):
                trail = _Trail(read.target, made)
                if trail.follow(binding.arguments[2], ()) and trail.is_private(uses, binding.arguments[2]):
                    found[binding] = Accumulation(read, binding, [*trail.steps], trail.addends)
            if writes(binding.operator) or binding.blocks or isinstance(binding.operator, c.Call):
                last_reads.clear()
    return found


def next_states(turn: Block) -> tuple[Atom, ...] | None:
    """What each state of a loop becomes, unless they come packed out of another binding."""
    if len(turn.parameters) <= 2:
        return (turn.result,)[: len(turn.parameters) - 1]
    packing = next((binding for binding in turn.bindings if binding.target is turn.result), None)
    return packing.arguments if packing and packing.operator == c.MakeTuple() else None


def summed_states(turn: Block) -> dict[Var, tuple[list[Binding], list[Addend]]]:
    """The states that are sums, each with its steps and addends."""
    found, uses = {}, Counter(c.uses(turn))
    made: dict[Atom, Binding] = {binding.target: binding for binding in turn.bindings}
    for state, following in zip(turn.parameters[1:], next_states(turn) or (), strict=False):
        trail = _Trail(state, made)
        if trail.follow(following, ()) and trail.is_private(uses, following):
            found[state] = [*trail.steps], trail.addends
    return found


def _cell(access: Binding) -> tuple[Atom, object]:
    array, index = access.arguments[:2]
    return array, index.value if isinstance(index, c.Const) else index


class _Trail:
    """The way back from a new sum to the `old` one."""

    def __init__(self, old: Var, made: Mapping[Atom, Binding]) -> None:
        self.old, self.made = old, made
        self.steps: dict[Binding, None] = {}
        self.addends: list[Addend] = []
        self.uses: Counter[Atom] = Counter()

    def follow(self, value: Atom, path: tuple[int, ...], room: int = 8) -> bool:
        binding = self.made.get(value)
        if self.is_part(value, path):
            return True
        if binding and binding.operator == c.MakeTuple():
            self.step(binding, *binding.arguments)
            return all(self.follow(part, (*path, k)) for k, part in enumerate(binding.arguments))
        if not (binding and room and isinstance(binding.operator, c.Prim) and (sign := _SIGNS.get(binding.operator))):
            return False
        partial, amount = binding.arguments
        if sign == "+" and amount is self.old:
            partial, amount = amount, partial
        self.step(binding, partial)
        followed = self.follow(partial, path, room - 1)
        self.addends.append(Addend(path, sign, amount))
        return followed

    def is_part(self, value: Atom, path: tuple[int, ...]) -> bool:
        if not path:
            return value is self.old
        binding = self.made.get(value)
        if not (binding and binding.operator == c.Field(path[-1]) and self.is_part(binding.arguments[0], path[:-1])):
            return False
        self.step(binding, binding.arguments[0])
        return True

    def step(self, binding: Binding, *partials: Atom) -> None:
        if binding not in self.steps:
            self.steps[binding] = None
            self.uses.update(partials)

    def is_private(self, uses: Counter[Var], result: Atom) -> bool:
        """Whether nothing but these steps, and one taker of the result, sees a partial sum."""
        partials = [self.old, *[step.target for step in self.steps]]
        return all(uses[partial] == self.uses[partial] + (partial is result) for partial in partials)
