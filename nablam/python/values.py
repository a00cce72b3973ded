"""Python values to and from the scalars that a `Host` carries. `crossing.py` writes the Nablam side of the format.

A bool or a character is an int. A variant or a record is its tag and its fields. A list or an array is its length and
its items. But numbers in arrays go to Nablam as blocks, and come back after the lengths of all the arrays, level
by level.
"""

import math
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from attrs import frozen

from nablam.frontends import terms
from nablam.frontends.subset.forms import form_of
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.types import BOOL, FLOAT, INT, Type, Variants, names_in, tuple_of
from nablam.python.crossing import numbers_in
from nablam.runtime.host import FLOAT_WORD, INT_WORD, Host

# The kinds of NumPy number that may stand for each scalar.
_KINDS = {FLOAT: "fiub", INT: "iub", BOOL: "b"}


@frozen(init=False, repr=False)
class Variant:
    """A value of a variant type: `Variant("Node", left, right)`."""

    name: str
    fields: tuple[Any, ...]

    def __init__(self, name: str, *fields: Any) -> None:
        self.__attrs_init__(name, fields)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.fields))})" if self.fields else self.name


class Record(dict[str, Any]):
    """A value of a record type: a dict whose items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the record has no field `{name}`", name=name, obj=self)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def labelled(value: Any) -> dict[Any, Any] | None:
    """The fields of a dict, a named tuple or a dataclass."""
    found = form_of(value)
    return dict(zip(found[0].keys, found[1], strict=True)) if found and found[0].keys else None


class Unfit(Exception):
    """A value that does not have the type wanted. `path` leads to it from the argument, as in `[2][0]`."""

    def __init__(self, wanted: Type | str, value: object, path: str = "") -> None:
        self.path = path
        found = reprlib.repr(value) if value is None or isinstance(value, Variant) else _describe(value)
        self.reason = f"must be {wanted if isinstance(wanted, str) else f'of type {wanted}'}, but it is {found}"


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    if isinstance(value, int) and value.bit_length() > 64:
        return f"an int of {value.bit_length()} bits"
    return f"the {type(value).__name__} {reprlib.repr(value)}"


def plain(value: Any) -> Any:
    """Python's own scalar for one of NumPy's, and a plain array for whatever else converts to one."""
    if not hasattr(value, "__array__"):
        return value
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        return value.tolist()  # None for what is masked, which no number type takes.
    array = np.asarray(value)
    return array if array.ndim and array.dtype.kind in "fiubc" else array.tolist()


def fields_of(value: Variant, type_: Type, variants: Variants) -> tuple[int, Sequence[Any], Sequence[Type]]:
    """The tag of a value, its fields and their types. As in Nablam, the fields may also come as one tuple."""
    for tag, constructor in enumerate(variants[type_.name].constructors):
        if constructor.name == value.name:
            types = variants[type_.name].fields(type_, tag)
            if len(value.fields) == len(types):
                return tag, value.fields, types
            if len(value.fields) == 1 and types:
                return tag, value.fields, [tuple_of(types)]
            raise Unfit(f"`{value.name}` with {len(types)} field{'s' * (len(types) != 1)}", value)
    raise Unfit(type_, value)


def give(host: Host, value: Any, type_: Type, variants: Variants) -> None:
    name = type_.name
    if name == "float" and type(value) is float:
        host.given += FLOAT_WORD.pack(value)
        return
    value = plain(value)
    if name == "float" and isinstance(value, numbers.Real) and not isinstance(value, bool):
        try:
            host.given += FLOAT_WORD.pack(float(value))
        except OverflowError:
            raise Unfit("small enough for a float", value) from None
    elif name in ("int", "bool") and isinstance(value, int) and isinstance(value, bool) == (name == "bool"):
        if not SMALLEST_INT <= value <= LARGEST_INT:
            raise Unfit("an int of at most 64 bits with its sign", value)
        host.given += INT_WORD.pack(value)
    elif name == "string" and isinstance(value, str):
        host.given_strings.append(value)
    elif name == "*" and isinstance(value, tuple) and len(value) == len(type_.arguments):
        _give_each(host, value, type_.arguments, variants)
    elif name == "char" and isinstance(value, str) and len(value) == 1:
        host.given += INT_WORD.pack(ord(value))
    elif name in ("list", "array") and isinstance(value, np.ndarray):
        _give_array(host, value, type_)
    elif name in ("list", "array") and isinstance(value, list | range):
        _give_list(host, value, type_.arguments[0], variants)
    elif name in variants and variants[name].is_record and (given := labelled(value)):
        labels = variants[name].constructors[0].labels
        keys = {key if key in labels else terms.plain(str(key)): key for key in given}
        if {*keys} != {*labels} or len(keys) < len(given):
            raise Unfit(f"a record with the fields {', '.join(labels)}", value)
        host.keys[name] = [keys[label] for label in labels]
        host.given += INT_WORD.pack(0)
        _give_each(host, [given[key] for key in host.keys[name]], variants[name].fields(type_, 0), variants, labels)
    elif name in variants and name != "list" and (isinstance(value, Variant) or (name, value) == ("option", None)):
        tag, fields, types = fields_of(value or Variant("None"), type_, variants)
        host.given += INT_WORD.pack(tag)
        _give_each(host, fields, types, variants, path=".fields")
    elif name != "unit" or value is not None:
        raise Unfit(type_, value)


def _give_each(
    host: Host,
    values: Iterable[Any],
    types: Iterable[Type],
    variants: Variants,
    labels: Sequence[str] = (),
    path: str = "",
) -> None:
    for index, (value, type_) in enumerate(zip(values, types, strict=False)):
        try:
            give(host, value, type_, variants)
        except Unfit as unfit:
            unfit.path = f".{labels[index]}{unfit.path}" if labels else f"{path}[{index}]{unfit.path}"
            raise


def _give_list(host: Host, values: Sequence[Any], item: Type, variants: Variants) -> None:
    host.given += INT_WORD.pack(len(values))
    if item not in (INT, FLOAT):
        _give_each(host, values, repeat(item), variants)
    elif values and item == FLOAT and {*map(type, values)} == {float}:
        host.blocks.append(np.array(values))
    elif values:
        _give_each(block := Host(), values, repeat(item), variants)
        host.blocks.append(np.frombuffer(block.given, np.float64 if item == FLOAT else np.int64))


def _give_array(host: Host, array: np.ndarray[Any, Any], type_: Type) -> None:
    item, rank = type_, 0
    while item.name in ("list", "array"):
        item, rank = item.arguments[0], rank + 1
    if rank != array.ndim or array.dtype.kind not in _KINDS.get(item, ""):
        raise Unfit(type_, array)
    if item == INT and array.dtype.kind == "u" and array.size and int(array.max()) > LARGEST_INT:
        raise Unfit("an array of ints of at most 64 bits with their signs", array)
    if item != BOOL and array.size:
        host.blocks.append(np.ascontiguousarray(array, np.float64 if item == FLOAT else np.int64).reshape(-1))
    if item != BOOL and rank == 1:
        host.given += INT_WORD.pack(len(array))
        return
    words = array.astype(np.int64) if item == BOOL else np.empty((*array.shape[:-1], 0), np.int64)
    for axis in reversed(range(rank)):  # The length of each row goes before it.
        outer = array.shape[:axis]
        rows = words.reshape(*outer, math.prod(words.shape[axis:]))
        words = np.concatenate([np.full((*outer, 1), array.shape[axis], np.int64), rows], axis=-1)
    host.given += words.data


def take(host: Host, type_: Type, variants: Variants) -> Any:
    match type_.name:
        case "float":
            return host.take(FLOAT_WORD)
        case "int":
            return host.take(INT_WORD)
        case "bool":
            return bool(host.take(INT_WORD))
        case "char":
            return chr(host.take(INT_WORD))
        case "string":
            return host.take_string()
        case "unit":
            return None
        case "*":
            return tuple([take(host, part, variants) for part in type_.arguments])
        case "list":
            return [take(host, type_.arguments[0], variants) for _ in range(host.take(INT_WORD))]
        case "array":
            return _take_numbers(host, type_) if numbers_in(type_)[0] else _take_array(host, type_, variants)
    tag, variant = host.take(INT_WORD), variants[type_.name]
    fields = [take(host, field, variants) for field in variant.fields(type_, tag)]
    if variant.is_record:
        return Record(zip(host.keys.get(type_.name, variant.constructors[0].labels), fields, strict=True))
    return None if type_.name == "option" and not fields else Variant(variant.constructors[tag].name, *fields)


def _words(host: Host, dtype: type, count: int) -> np.ndarray[Any, Any]:
    """Many are left where they are. A few must not keep all the others alive."""
    words: np.ndarray[Any, Any] = np.frombuffer(host.words, dtype, count, host.position)
    host.position += words.nbytes
    return words if 16 * words.nbytes > len(host.words) > 4096 else words.copy()


def _take_numbers(host: Host, type_: Type) -> Any:
    """A NumPy array as far out as the rows are of equal length, and lists around that."""
    (number, rank), count, levels = numbers_in(type_), host.take(INT_WORD), []
    for _ in range(rank - 1):
        levels.append(_words(host, np.int64, count))
        count = int(levels[-1].sum())
    items: Any = _words(host, np.float64 if number == FLOAT else np.int64, count)
    dtype = items.dtype
    for depth, lengths in enumerate(reversed(levels), 1):
        if isinstance(items, np.ndarray) and (lengths == lengths[:1]).all():
            items = items.reshape(len(lengths), int(lengths[:1].sum()), *items.shape[1:])
        else:
            ends, none = zip(lengths, lengths.cumsum(), strict=True), np.empty((0,) * depth, dtype)
            items = [_stacked(items[end - n : end]) if n else none for n, end in ends]
    return _stacked(items)


def _stacked(rows: Any) -> Any:
    equal = isinstance(rows, list) and all(isinstance(row, np.ndarray) and row.shape == rows[0].shape for row in rows)
    return np.array(rows) if equal else rows


def _take_array(host: Host, type_: Type, variants: Variants) -> Any:
    rank, item = numbers_in(type_)[1], type_.arguments[0]
    if item == BOOL:
        return _words(host, np.int64, host.take(INT_WORD)).astype(bool)
    rows = [take(host, item, variants) for _ in range(host.take(INT_WORD))]
    if names_in([type_])[rank] != BOOL.name:
        return rows
    return _stacked(rows) if rows else np.empty((0,) * rank, bool)
