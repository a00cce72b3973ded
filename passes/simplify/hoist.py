"""Hoisting: what is computed before a branch or a loop, so that sharing then removes it from inside.

if c then 1.0 - exp x else exp x    becomes    let e = exp x in if c then 1.0 - e else e
"""

from collections.abc import Hashable, Iterator

from nablam.lang.core import Atom, Binding, Block, Prim
from nablam.lang.effects import is_pure
from nablam.passes.simplify.share import identity


def fixed_lengths(turn: Block) -> list[Binding]:
    """The lengths that a loop takes of arrays from outside it. A check in the loop then speaks of the outer size."""
    own = {*turn.parameters, *[binding.target for binding in turn.bindings]}
    return [b for b in turn.bindings if b.operator == Prim("Array.length") and b.arguments[0] not in own]


def common_work(then: Block, otherwise: Block) -> list[Binding]:
    """The bindings of `then` that `otherwise` has too. Neither may have an effect, which a nan would overtake."""
    if not all(is_pure(binding.operator) for binding in (*then.bindings, *otherwise.bindings)):
        return []
    numbers: dict[Hashable, int] = {}

    def numbered(block: Block) -> Iterator[tuple[Binding, int]]:
        known: dict[Atom, int] = {}
        for binding in block.bindings:
            key = binding.operator, binding.target.type, *[known.get(a, identity(a)) for a in binding.arguments]
            known[binding.target] = numbers.setdefault(key, len(numbers))
            yield binding, known[binding.target]

    theirs = {number for _, number in numbered(otherwise)}
    return [binding for binding, number in numbered(then) if number in theirs]
