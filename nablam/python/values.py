"""Python values to and from the scalars that a `Host` carries. `entry.py` writes the Nablam side of the same format.

A bool is an int. A list or an array is its length and its items. A variant is its tag and its fields.
"""

import math
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from attrs import frozen

from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.types import BOOL, FLOAT, INT, Type, Variants, tuple_of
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
        _give_each(host, value, type_.arguments, variants, "")
    elif name in ("list", "array") and isinstance(value, np.ndarray):
        words = _words(value, type_)
        host.given += INT_WORD.pack(len(value))
        host.given += words.ravel().data
    elif name in ("list", "array") and isinstance(value, list | range):
        host.given += INT_WORD.pack(len(value))
        _give_each(host, value, repeat(type_.arguments[0]), variants, "")
    elif name in variants and name != "list" and (isinstance(value, Variant) or (name, value) == ("option", None)):
        tag, fields, types = fields_of(value or Variant("None"), type_, variants)
        host.given += INT_WORD.pack(tag)
        _give_each(host, fields, types, variants, ".fields")
    elif name != "unit" or value is not None:
        raise Unfit(type_, value)


def _give_each(host: Host, values: Iterable[Any], types: Iterable[Type], variants: Variants, path: str) -> None:
    for index, (value, type_) in enumerate(zip(values, types, strict=False)):
        try:
            give(host, value, type_, variants)
        except Unfit as unfit:
            unfit.path = f"{path}[{index}]{unfit.path}"
            raise


def _words(array: np.ndarray[Any, Any], type_: Type) -> np.ndarray[Any, Any]:
    """All the items at once, with the length of each row put before it."""
    item, rank = type_, 0
    while item.name in ("list", "array"):
        item, rank = item.arguments[0], rank + 1
    if rank != array.ndim or array.dtype.kind not in _KINDS.get(item, ""):
        raise Unfit(type_, array)
    if item == INT and array.dtype.kind == "u" and array.size and int(array.max()) > LARGEST_INT:
        raise Unfit("an array of ints of at most 64 bits with their signs", array)
    words = np.asarray(array, np.float64 if item == FLOAT else np.int64).view(np.int64)
    for axis in reversed(range(1, rank)):
        outer = array.shape[:axis]
        rows = words.reshape(*outer, math.prod(words.shape[axis:]))
        words = np.concatenate([np.full((*outer, 1), array.shape[axis], np.int64), rows], axis=-1)
    return words


def take(host: Host, type_: Type, variants: Variants) -> Any:
    match type_.name:
        case "float":
            return host.take(FLOAT_WORD)
        case "int":
            return host.take(INT_WORD)
        case "bool":
            return bool(host.take(INT_WORD))
        case "string":
            return host.take_string()
        case "unit":
            return None
        case "*":
            return tuple([take(host, part, variants) for part in type_.arguments])
        case "list":
            return [take(host, type_.arguments[0], variants) for _ in range(host.take(INT_WORD))]
        case "array":
            return _take_array(host, type_.arguments[0], variants)
    tag, variant = host.take(INT_WORD), variants[type_.name]
    fields = [take(host, field, variants) for field in variant.fields(type_, tag)]
    return None if type_.name == "option" and not fields else Variant(variant.constructors[tag].name, *fields)


def _take_array(host: Host, item: Type, variants: Variants) -> Any:
    """A NumPy array if the items are numbers or equal rows of them, and otherwise a list."""
    length, scalar, rank = host.take(INT_WORD), item, 1
    while scalar.name == "array":
        scalar, rank = scalar.arguments[0], rank + 1
    dtype = {FLOAT: np.float64, INT: np.int64, BOOL: np.bool_}.get(scalar)
    if dtype and rank == 1:
        words = np.frombuffer(host.words, np.float64 if item == FLOAT else np.int64, length, host.position)
        host.position += words.nbytes
        return words.astype(dtype)
    rows = [take(host, item, variants) for _ in range(length)]
    if dtype and all(isinstance(row, np.ndarray) and row.shape == rows[0].shape for row in rows):
        return np.array(rows) if rows else np.empty((0,) * rank, dtype)
    return rows
