"""Items that one turn of a loop stores and the next one reads. They go by way of a variable, which is much sooner.

    for i = 1 to n do a.(i) <- a.(i - 1) + b.(i) done

A C compiler cannot do this past a store to another array, which might overlap. Here arrays are the same or apart, so a
store at another index is harmless.
"""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const
from nablam.lang.effects import is_pure, reads, writes
from nablam.lang.types import FLOAT

LARGEST = 200  # Bindings in a turn.


def relays(loop: Binding) -> dict[Binding, Binding]:
    """Each such read of a float, with its store. The read comes first, since the store sets the variable anew."""
    (turn,) = loop.blocks
    if not isinstance(loop.operator, c.Loop) or len(turn.bindings) > LARGEST:
        return {}
    if any(b.blocks or isinstance(b.operator, c.Call) for b in turn.bindings):
        return {}
    written = {b.arguments[0].type for b in turn.bindings if writes(b.operator)}
    changing, offsets = set[Atom](turn.parameters), dict[Atom, int]({turn.parameters[0]: 0})
    first_reads, last_stores = list[tuple[Binding, int]](), dict[int, Binding]()
    for binding in turn.bindings:
        operator, arguments = binding.operator, binding.arguments
        repeats = is_pure(operator) or (reads(operator) and arguments[0].type not in written)
        if not (repeats and changing.isdisjoint(arguments)):
            changing.add(binding.target)
        match operator, arguments:
            case c.Prim("+" | "-" as sign), (index, Const(int(shift))) if index in offsets and abs(shift) < LARGEST:
                offsets[binding.target] = offsets[index] + (shift if sign == "+" else -shift)
            case c.Prim(".()"), (array, index) if array not in changing and index in offsets:
                if offsets[index] not in last_stores:
                    first_reads.append((binding, offsets[index]))
            case c.Prim(".()<-", purpose=purpose), (_, index, value) if value.type == FLOAT and purpose != "tape":
                if index not in offsets:
                    return {}
                last_stores[offsets[index]] = binding
    pairs = [(read, last_stores.get(offset + loop.operator.step)) for read, offset in first_reads]
    place = turn.bindings.index
    return {
        read: store
        for read, store in pairs
        if store and store.arguments[0] is read.arguments[0] and place(read) < place(store)
    }
