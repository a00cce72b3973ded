"""Functions that work item by item."""

# mypy: ignore-errors

import numpy as np

from nablam.frontends.subset.functions.table import defines_in_python as defines


@defines("clip", fuses=True, takes_none=True)
def _clip(a, a_min=None, a_max=None, out=None, *, min=None, max=None):
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return np.positive(a if high is None else np.minimum(a, high), out=out)


@defines("round around")
def _round(a, decimals=0):
    a = np.asarray(a)
    if a.dtype != float:
        return np.array(a) if decimals >= 0 else np.asarray(np.rint(a / 10.0**-decimals) * 10.0**-decimals, int)
    return (
        np.rint(a * 10.0**decimals) / 10.0**decimals
        if decimals >= 0
        else np.rint(a / 10.0**-decimals) * 10.0**-decimals
    )


@defines("reciprocal")
def _reciprocal(x):
    return np.asarray(np.divide(1, x), np.asarray(x).dtype)


@defines("nan_to_num")
def _nan_to_num(x, *, nan=0.0, posinf=None, neginf=None):
    x, largest = np.asarray(x), np.finfo(float).max
    if x.dtype != float:
        return np.array(x)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.where(np.isnan(x), nan, np.where(x == np.inf, high, np.where(x == -np.inf, low, x)))


@defines("isclose")
def _isclose(a, b, rtol=1e-5, atol=1e-8):
    return np.equal(a, b) | (np.isfinite(b) & (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)))


@defines("allclose")
def _allclose(a, b, rtol=1e-5, atol=1e-8):
    return np.all(np.isclose(a, b, rtol, atol))


@defines("array_equal")
def _array_equal(a1, a2):
    return np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2))


@defines("iscomplexobj")
def _iscomplexobj(x):
    return False


@defines("isin")
def _isin(element, test_elements):
    return np.any(np.expand_dims(element, -1) == np.ravel(test_elements), -1)


@defines("select")
def _select(condlist, choicelist, default=0):
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = np.where(condition, choice, default)
    return default


@defines("polyval")
def _polyval(p, x):
    x = np.asarray(x)
    y = np.zeros_like(x * np.asarray(p)[:1].sum())
    for coefficient in p:
        y = y * x + coefficient
    return y
