"""Taylor arithmetic for a primitive, read off its partial derivatives.

If y = f x, then y' = slope * x', and Leibniz's rule gives the k-th derivative of y from the first k - 1 of the slope.
The slope is made of primitives, which have slopes in turn. They come round, so a few series can grow side by side:

    sin x    needs    cos x,    which needs    -(sin x),    which needs nothing new
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from nablam.lang.diagnostics import Source
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.primitives import PRIMITIVES, Primitive

# The table's slopes of these three would never come round. The first two have recurrences of their own.
QUOTIENT, POLYGAMMA = "/.", "_polygamma"
_SLOPES = {QUOTIENT: (), POLYGAMMA: (), "**": ("times b (y / a)", "times y (log a)")}

Series = str | float  # An operand of the primitive or a term, by name, or a constant.


class Term(NamedTuple):
    """A slope that is None branches on values or rounds them, so it is a constant: what the table gives there."""

    row: Primitive
    operands: tuple[Series, ...]
    slopes: tuple[Series | None, ...] = ()


@cache
def formula(text: str) -> s.Term:
    (term,) = parse(Source("<partial>", text, builtin=True))
    assert isinstance(term, s.Term)
    return term


def row_of(function: s.Term) -> Primitive:
    """The primitive that a name in a formula means, at type float."""
    assert isinstance(function, s.Name)
    return PRIMITIVES[PRIMITIVES[function.name].on_floats or function.name]


@cache
def recurrence(name: str) -> Mapping[str, Term]:
    """The series that a primitive needs, each after its operands. The first, `y`, is its result."""
    pending = [Term(PRIMITIVES[name], PRIMITIVES[name].operands)]
    names = {pending[0]: "y"}

    def series(node: s.Term, scope: dict[str, Series]) -> Series | None:
        match node:
            case s.Literal(float(value)):
                return value
            case s.Name(variable):
                return scope[variable]
            case s.Apply(function, arguments) if row_of(function).partials:
                operands = [series(argument, scope) for argument in arguments]
                if None in operands:
                    return None
                term = Term(row_of(function), tuple([operand for operand in operands if operand is not None]))
                if term not in names:
                    names[term] = f"{term.row.noun or term.row.name}_{len(names)}"
                    pending.append(term)
                return names[term]
        return None

    terms = {}
    for term in pending:
        scope: dict[str, Series] = dict(zip(term.row.operands, term.operands, strict=True), y=names[term])
        slopes = [series(formula(text), scope) for text in _SLOPES.get(term.row.name, term.row.partials)]
        terms[names[term]] = term._replace(slopes=tuple(slopes))
    return terms
