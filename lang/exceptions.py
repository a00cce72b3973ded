"""The exception that a failing operation is to a handler, read off the table of primitives."""

from functools import cache
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.primitives.recurrences import formula
from nablam.lang.types import BUILTIN_EXCEPTIONS

OPERANDS = "abc"


class Raises(NamedTuple):
    """A built-in exception. A field is a constant or the index of an operand. With no `unless` it is always raised."""

    tag: int
    fields: tuple[c.Const | int, ...]
    unless: s.Term | None


def raised_by(operator: c.Operator) -> Raises | None:
    if isinstance(operator, c.Generate):
        return _of_row("Array.make")
    return _of_row(operator.name) if isinstance(operator, c.Prim) and not operator.in_bounds else None


@cache
def _of_row(name: str) -> Raises | None:
    row = PRIMITIVES[name]
    if not row.raises:
        return None
    term = formula(row.raises)
    assert isinstance(term, s.Construct)
    tag, unless = (
        [each.name for each in BUILTIN_EXCEPTIONS].index(term.name),
        formula(row.unless) if row.unless else None,
    )
    match term.argument:
        case s.Literal(value):
            return Raises(tag, (c.Const(value),), unless)
        case s.Name(operand):
            return Raises(tag, (OPERANDS.index(operand),), unless)
    return Raises(tag, (), unless)
