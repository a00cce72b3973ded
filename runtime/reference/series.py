"""The reference meaning of `derivatives`: a tagged number that holds every derivative up to some order."""

from collections.abc import Sequence
from functools import reduce
from math import ceil, comb

from nablam.lang.primitives import PRIMITIVES, Primitive, recurrences
from nablam.runtime.reference.tagged import Call, Number, Tagged, add, apply, below, partial, real, times


class Series(Tagged):
    """`items` are the value and its derivatives. Those past the end are zero."""

    __slots__ = ("items",)

    def __init__(self, call: Call, items: list[Number]) -> None:
        self.call, self.value, self.items = call, items[0], items

    def chain(self, row: Primitive, operands: Sequence[Number]) -> Number:
        series = [derivatives_of(x, self.call) for x in operands]
        if row.name != "**":
            return Series(self.call, _expand(row, series))
        values = [below(x, self.call) for x in operands]
        y, items = apply(row, values), _power(*series)
        slopes = [times(partial(row, i)([*values, y]), x[1]) for i, x in enumerate(series) if len(x) > 1]
        return Series(self.call, [y, reduce(add, slopes), *items[2:]] if slopes else [y])


def derivatives_of(x: Number, call: Call) -> list[Number]:
    return x.items if isinstance(x, Series) and x.call is call else [x]


def _power(a: list[Number], b: list[Number]) -> list[Number]:
    """The whole part of the exponent is taken off one at a time, which is exact and does not divide by the base."""
    row, p = PRIMITIVES["**"], b[0]
    depth = min(len(a) - 1, ceil(real(p) - 0.5)) if 0.5 < real(p) < 2**53 else 0
    y = _expand(row, [a[: len(a) - depth], [add(p, -float(depth))]])
    for exponent in [add(p, -float(j)) for j in reversed(range(depth))]:
        y = [apply(row, [a[0], exponent]), *[times(exponent, item) for item in _chain(y, a)]]
    return _expand(PRIMITIVES["times"], [y, _expand(row, [a, [0.0, *b[1:]]])]) if b[1:] else y


def _polygamma(order: Number, x: list[Number]) -> list[Number]:
    y: list[Number] = []
    for j in reversed(range(len(x))):
        y = [apply(PRIMITIVES[recurrences.POLYGAMMA], [add(order, float(j)), x[0]]), *_chain(y, x)]
    return y


def _chain(slope: list[Number], x: list[Number]) -> list[Number]:
    """The derivatives, from the first on, of a function of x that has this slope."""
    return [_leibniz(slope, x[1:], k) for k in range(len(slope))]


def _leibniz(a: list[Number], b: list[Number], n: int) -> Number:
    """The n-th derivative of a product."""
    turns = range(max(0, n - len(b) + 1), min(n + 1, len(a)))
    return reduce(add, [times(float(comb(n, j)), times(a[j], b[n - j])) for j in turns] or [0.0])


def _expand(row: Primitive, operands: list[list[Number]]) -> list[Number]:
    terms, known = recurrences.recurrence(row.name), dict(zip(row.operands, operands, strict=True))

    def items(series: recurrences.Series) -> list[Number]:
        return known[series] if isinstance(series, str) else [series]

    for name, term in terms.items():
        xs = [items(x) for x in term.operands]
        is_whole = term.row.name == recurrences.POLYGAMMA
        known[name] = _polygamma(xs[0][0], xs[1]) if is_whole else [apply(term.row, [x[0] for x in xs])]
    for k in range(1, max(map(len, operands))):
        for name, term in terms.items():
            y, xs = known[name], [items(x) for x in term.operands]
            if term.row.name == recurrences.POLYGAMMA:
                continue
            if term.row.name == recurrences.QUOTIENT:
                rest = add(xs[0][k] if k < len(xs[0]) else 0.0, times(-1.0, _leibniz(y, xs[1], k)))
                y.append(times(apply(term.row, [1.0, xs[1][0]]), rest))
                continue
            values = [*[x[0] for x in xs], y[0]]
            slopes = [[partial(term.row, i)(values)] if s is None else items(s) for i, s in enumerate(term.slopes)]
            y.append(reduce(add, [_leibniz(slope, x[1:], k - 1) for slope, x in zip(slopes, xs, strict=True)]))
    return known["y"]
