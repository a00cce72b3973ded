"""The types of Python values, and Nablam text that has one.

`NUMBER` is an int on some paths and a float on others, and is held as a float. A function value's type is only a
label, under which `Types` keeps all that it is called with and all that it returns.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends.subset.variables import Refused
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT, show_scalar
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type, names_in, substitute

NUMBER = Type("number")
NUMBERS = (INT, FLOAT, NUMBER)
LARGEST_TYPE = 500


class Unknown(Exception):
    """A type that is not known yet. A later round may know it."""


class Level(IntEnum):
    """How tightly a piece of text binds."""

    LOOSE = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    CALL = 4
    ATOM = 5


class Code(NamedTuple):
    """`value` is that of a literal number. `natural` marks an int that is known not to be negative."""

    text: str
    type: Type
    level: Level = Level.ATOM
    value: int | float | None = None
    natural: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether it has the same value wherever and however often it is evaluated."""
        return self.value is not None or self.text.isidentifier()

    def at(self, level: Level) -> str:
        return self.text if self.level >= level else f"({self.text})"


def call(function: str, type_: Type, *arguments: Code) -> Code:
    return Code(f"{function} {' '.join(code.at(Level.ATOM) for code in arguments) or '()'}", type_, Level.CALL)


def infix(left: Code, operator: str, right: Code, type_: Type, level: Level) -> Code:
    tighter = Level(level + 1)
    return Code(f"{left.at(max(level, Level.SUM))} {operator} {right.at(tighter)}", type_, level)


def tuple_code(items: Sequence[Code]) -> Code:
    if len(items) < 2:
        raise Refused("a tuple must have at least two items")
    return Code(f"({', '.join(i.at(Level.COMPARISON) for i in items)})", Type("*", tuple([i.type for i in items])))


def constant(value: Any) -> Code:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is tuple:
        return tuple_code([constant(item) for item in value])
    if value is None or isinstance(value, bool):
        return Code(show_scalar(value), UNIT if value is None else BOOL)
    if type(value) is int and SMALLEST_INT <= value <= LARGEST_INT:
        text = f"{value + 1} - 1" if value == SMALLEST_INT else str(value)
        return Code(f"({text})" if value < 0 else text, INT, value=value, natural=value >= 0)
    if type(value) is float:
        return Code(f"({value!r})" if math.copysign(1, value) < 0 else repr(value), FLOAT, value=value)
    if isinstance(value, list | np.ndarray):
        raise Refused("an array from outside the function may change unseen", "pass it as an argument")
    what = "an int of more than 64 bits" if type(value) is int else f"a value of the type `{type(value).__name__}`"
    raise Refused(f"{what} cannot be translated")


def is_function(type_: Type) -> bool:
    return type_.name.startswith("#")


def held(type_: Type) -> Type:
    """The Nablam type, with one name for all functions."""
    return substitute(type_, {NUMBER.name: FLOAT} | {name: Type("#") for name in names_in([type_]) if name[0] == "#"})


def describe(type_: Type) -> str:
    words = {"int": "an int", "unit": "None", "number": "an int or a float", "*": f"a tuple of {len(type_.arguments)}"}
    if type_.name == "array":
        return f"an array in which each item is {describe(type_.arguments[0])}"
    return "a function" if is_function(type_) else words.get(type_.name, f"a {type_.name}")


def convert(code: Code, wanted: Type) -> Code:
    """`code` as a value of a type that its own has been joined into."""
    if held(code.type) == held(wanted):
        return code._replace(type=wanted)
    if code.type == INT and wanted in NUMBERS:
        exact = code.value is not None and float(code.value) == code.value
        return constant(float(code.value or 0))._replace(type=wanted) if exact else call("exactly", wanted, code)
    if code.type.name == wanted.name == "*":
        return _by_parts(code, wanted, convert)
    hint = "make the array of floats from the start, as in `[0.0] * n`"
    raise Refused(f"this is {describe(code.type)}, where there is also {describe(wanted)}", hint)


def floats(code: Code) -> Code:
    """A value with a float for each of its ints, as the input or the output of a derivative."""
    wanted = substitute(code.type, {INT.name: FLOAT, NUMBER.name: FLOAT})
    if "#" in names_in([held(wanted)]):
        raise Refused("a derivative cannot take or give a function")
    if held(code.type) == wanted or code.type == INT:
        return convert(code, wanted)
    if code.type.name == "array":
        return call(f"Array.map (fun _0 -> {floats(Code('_0', code.type.arguments[0])).text})", wanted, code)
    return _by_parts(code, wanted, lambda part, _: floats(part))


def _by_parts(code: Code, wanted: Type, change: Callable[[Code, Type], Code]) -> Code:
    """A tuple, with each part changed to the type that is wanted there."""
    parts = [Code(f"_{index}", type_) for index, type_ in enumerate(code.type.arguments)]
    changed = tuple_code([change(*pair) for pair in zip(parts, wanted.arguments, strict=True)])
    return Code(f"let {tuple_code(parts).text} = {code.text} in {changed.text}", wanted, Level.LOOSE)


def placeholder(type_: Type) -> str:
    """A value for a variable that is assigned before it is read."""
    if type_.name == "*":
        return f"({', '.join(map(placeholder, type_.arguments))})"
    values = {"int": "0", "float": "0.0", "bool": "false", "unit": "()", "array": "[||]"}
    return values.get(held(type_).name, "(fun _ -> assert false)")


class Types:
    """The type of each variable, parameter list and result, each of which only grows."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Type] = {}
        self.labels: dict[Hashable, Type] = {}
        self.linked: dict[Type, dict[Type, None]] = {}  # Function values that meet, and so must be of one type.

    def __getitem__(self, key: Hashable) -> Type:
        if key not in self.known:
            raise Unknown
        return self.known[key]

    def label(self, key: Hashable) -> Type:
        return self.labels.setdefault(key, Type(f"#{len(self.labels)}"))

    def widen(self, key: Hashable, type_: Type) -> Type:
        if len(names_in([type_])) > LARGEST_TYPE:
            raise Refused("the type of this grows without end")
        self.known[key] = self.join(self.known.get(key, type_), type_)
        return self.known[key]

    def widen_function(self, label: Type, part: str, type_: Type) -> Type:
        """`part` is "parameters" or "result"."""
        group = list(self.linked.get(label, [label]))
        whole = reduce(self.join, [*[self.known.get((other, part), type_) for other in group], type_])
        return [self.widen((other, part), whole) for other in group][group.index(label)]

    def join(self, one: Type, other: Type) -> Type:
        if one == other:
            return one
        if one in NUMBERS and other in NUMBERS:
            return NUMBER
        if is_function(one) and is_function(other):
            group = self.linked.get(one, {one: None}) | self.linked.get(other, {other: None})
            self.linked |= dict.fromkeys(group, group)
            return min(one, other)
        if one.name == other.name and len(one.arguments) == len(other.arguments):
            return Type(one.name, tuple(map(self.join, one.arguments, other.arguments)))
        if one.name == "parameters":
            raise Refused("this function value is also called with another number of arguments")
        raise Refused(f"this is {describe(other)}, where there is also {describe(one)}", "each place has one type")
