"""Python's values as the data of `conversions.py`: their kinds, and the tuples and flat arrays that stand for them."""

import numbers
from functools import cache, reduce
from typing import Any

import numpy as np

from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.conversions import flat_kind
from nablam.frontends.subset.forms import form_of, made
from nablam.frontends.subset.kinds import BOOL, FLOAT, FLOAT64, INT, INT64, Array, Form, Items, Kind, Known, Refused

_SCALARS: dict[type, Kind] = {float: FLOAT, int: INT, np.float64: FLOAT64, bool: BOOL, np.bool_: BOOL}
_ITEMS = {"f": FLOAT64, "i": INT64, "u": INT64, "b": BOOL}


@cache
def _array_kind(letter: str, rank: int) -> Kind:
    kind = Array(_ITEMS[letter], rank, plain=rank == 1)
    return kind.item if rank == 0 else kind if rank == 1 else flat_kind(kind)


def kind_of(value: Any, ints: bool = False, listed: bool = False) -> Kind:
    """Bools are constants, and with `ints` so are those, unless they are `listed`: in a list."""
    if own := _SCALARS.get(type(value)):
        return Known(value) if not listed and (type(value) is bool or (ints and own == INT)) else own
    if hasattr(value, "__array__") and not isinstance(value, type | str):
        if type(value) is not np.ndarray and np.ma.is_masked(value):
            raise Refused("an array with no masked item")
        if isinstance(value, np.matrix):
            raise Refused("a plain array, since a `numpy.matrix` has its own `*` and indexing")
        if (array := np.asarray(value)).dtype.kind not in _ITEMS:
            raise Refused("an array of real numbers")
        return Known(value) if ints and isinstance(value, np.integer) else _array_kind(array.dtype.kind, array.ndim)
    if isinstance(value, numbers.Number):
        if not isinstance(value, int | float):
            raise Refused("an int or a float")
        return INT if isinstance(value, int) else FLOAT
    if found := form_of(value):
        return k.Tuple(tuple([kind_of(part, ints, listed) for part in found[1]]), found[0])
    if not isinstance(value, list | range):
        return Known(value)
    if ints and 0 < len(value) <= 8 and all(type(item) is int for item in value):
        return k.Tuple(tuple(map(Known, value)), k.FIXED_LIST)
    simple = [_SCALARS.get(own) for own in dict.fromkeys(map(type, value))]
    kinds = simple if all(simple) else dict.fromkeys([kind_of(item, listed=True) for item in value])
    if item := reduce(_common, kinds or [FLOAT]):
        return Items(item)
    return k.Tuple(tuple([kind_of(part, ints, listed) for part in value]), k.FIXED_LIST)


def _common(one: Kind | None, other: Kind | None) -> Kind | None:
    """The kind of the items of a list that holds both."""
    match one, other:
        case _ if one == other:
            return one
        case k.Scalar(), k.Scalar() if BOOL not in (one, other):
            return k.Kinds().join(one, other)
        case (Items(a) | Array(a), Items(b) | Array(b)) if item := _common(a, b):
            return _array_kind("f", 1) if isinstance(one, Array) and item == FLOAT64 else Items(item)
        case k.Tuple(parts, form), k.Tuple(others) if form == other.form and len(parts) == len(others):
            joined = tuple([kind for pair in zip(parts, others, strict=True) if (kind := _common(*pair))])
            return k.Tuple(joined, form) if len(joined) == len(parts) else None
    return None


def packed(value: Any, kind: Kind) -> Any:
    match kind:
        case Known():
            return value if k.scalar(kind) else None
        case k.Tuple(_, Form(maker)) if maker is Array:
            array = np.asarray(value)
            return array.reshape(-1), np.array(array.shape)
        case k.Tuple(kinds):
            found = form_of(value)
            items = tuple(map(packed, found[1] if found else value, kinds))
            return items if len(items) > 1 else items[0] if items else None
        case Items(item) if not isinstance(item, k.Scalar):
            return [packed(each, item) for each in value]
    return value


def unpacked(data: Any, kind: Kind, stacks: bool = True) -> Any:
    """A list of arrays of one shape `stacks` up to one array, except in a dict or an instance of a class."""
    match kind:
        case Known(value):
            return value.item() if isinstance(value, np.generic) else value
        case k.Scalar():
            return data.item() if isinstance(data, np.generic) else data
        case k.Maybe(_, present):
            return unpacked(data[1], present, stacks) if data[0] else None
        case k.Tuple(_, Form(maker)) if maker is Array:
            return data[0].reshape(data[1]) if len(data[1]) else data[0].item()
        case k.Tuple(kinds, Form(maker, keys)):
            items = [
                unpacked(*pair, stacks and not keys)
                for pair in zip(data if len(kinds) > 1 else [data], kinds, strict=False)
            ]
            return made(maker, keys, items)
        case Items(item) if not isinstance(item, k.Scalar):
            if stacks and isinstance(data, np.ndarray) and not isinstance(item, k.Tuple):
                return data
            items = [unpacked(each, item, stacks) for each in data]
            alike = items and all(isinstance(each, np.ndarray) and each.shape == items[0].shape for each in items)
            return np.array(items) if stacks and alike else items
    return data
