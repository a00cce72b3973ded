"""What one turn of a loop does with each array, and which of that keeps turns from running side by side."""

from collections.abc import Iterator, Mapping
from enum import Flag, auto
from itertools import combinations_with_replacement

from nablam.lang import core as c
from nablam.lang.core import Atom, Block
from nablam.lang.effects import reads, writes
from nablam.lang.sums import accumulations


class Use(Flag):
    """A *slot* is the item at the turn's own index, of an array from outside the turn."""

    READS_SLOT = auto()
    WRITES_SLOT = auto()
    ADDS_TO_SLOT = auto()
    READS = auto()
    WRITES = auto()
    ADDS = auto()


_SLOTS = Use.READS_SLOT | Use.WRITES_SLOT | Use.ADDS_TO_SLOT


def array_uses(turn: Block) -> dict[Atom, Use]:
    """For each variable through which the turn reads or writes an array or a ref."""
    found, given, sums = dict[Atom, Use](), set(c.free(turn)), accumulations(turn)
    summing = {binding for each in sums.values() for binding in (each.read, each.store)}
    for binding in c.walk(turn):
        if reads(binding.operator) or writes(binding.operator):
            array, *rest = binding.arguments
            in_slot = array in given and array.type.name == "array" and rest[0] is turn.parameters[0]
            uses = (Use.READS_SLOT, Use.WRITES_SLOT, Use.ADDS_TO_SLOT) if in_slot else (Use.READS, Use.WRITES, Use.ADDS)
            found[array] = found.get(array, Use(0)) | uses[2 if binding in summing else writes(binding.operator)]
    return found


def clashes(uses: Mapping[Atom, Use], loose: bool) -> Iterator[tuple[Atom, Atom]]:
    """The pairs that must be different arrays, which one and itself are not. With `loose`, sums go in any order."""
    harmless = [_SLOTS, Use.READS | Use.READS_SLOT, *[Use.ADDS | Use.ADDS_TO_SLOT] * loose]
    for a, b in combinations_with_replacement(uses, 2):
        both = uses[a] | uses[b]
        if a.type == b.type and not any(both in each for each in harmless) and not (a is b and both == Use.ADDS):
            yield a, b
