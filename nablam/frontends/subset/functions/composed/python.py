"""Python's own functions."""

# mypy: ignore-errors

import math

import numpy as np

from nablam.frontends.subset.functions.python import present, refuse
from nablam.frontends.subset.functions.table import defines_in_python as defines


@defines("builtins.sum", fuses=True)
def _sum(items, /, start=0):
    if isinstance(items, np.ndarray):
        return start + np.sum(items, 0)
    for item in items:
        start = start + item
    return start


@defines("math.prod", fuses=True)
def _prod(items, /, *, start=1):
    for item in items:
        start = start * item
    return start


@defines("own.extreme", fuses=True)
def extreme(larger, items, key, default):
    best = score = None
    for item in items:
        own = item if key is None else key(item)
        if score is None or (own > score if larger else own < score):
            best, score = item, own
    if default is not ...:
        return default if best is None else present(best)
    if best is None:
        raise ValueError("there are no items to choose from")
    return present(best)


@defines("builtins.max", fuses=True)
def _max(first, /, *others, key=None, default=...):
    return extreme(True, (first, *others) if others else first, key, default)


@defines("builtins.min", fuses=True)
def _min(first, /, *others, key=None, default=...):
    return extreme(False, (first, *others) if others else first, key, default)


@defines("builtins.pow")
def _pow(base, exp):
    return base**exp


@defines("builtins.divmod")
def _divmod(a, b):
    return a // b, a % b


@defines("builtins.sorted")
def _sorted(items, /, *, key=None, reverse=False):
    items = list(items)
    keys = np.array(items if key is None else [key(item) for item in items])
    if keys.ndim != 1:
        refuse("only numbers are sorted")
    return [items[index] for index in np.argsort(-keys if reverse else keys)]


@defines("list.sort")
def _sort_list(items, *, key=None, reverse=False):
    items[:] = sorted(items, key=key, reverse=reverse)


@defines("list.reverse")
def _reverse(items):
    items[:] = items[::-1]


@defines("functools.reduce", only_reads=False)
def _reduce(function, items, initial=...):
    total, rest = (items[0], items[1:]) if initial is ... else (initial, items)
    for item in rest:
        total = function(total, item)
    return total


@defines("math.factorial")
def _factorial(n):
    if n < 0:
        raise ValueError("there is no factorial of a negative number")
    return math.prod(range(2, n + 1))


@defines("math.isclose")
def _is_close(a, b, *, rel_tol=1e-9, abs_tol=0.0):
    return a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))
