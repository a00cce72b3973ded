"""Statistics, searches and differences along axes."""

# mypy: ignore-errors

import numpy as np

from nablam.frontends.subset.functions.composed.shapes import along
from nablam.frontends.subset.functions.elementwise import count
from nablam.frontends.subset.functions.python import refuse
from nablam.frontends.subset.functions.table import defines_in_python as defines


@defines("own.in_floats")
def _in_floats(dtype):
    if dtype is not None and np.asarray(0.0, dtype).dtype != float:
        refuse("this is translated only with a dtype of floats")


@defines("mean", fuses=True)
def _mean(a, axis=None, dtype=None, *, keepdims=False):
    _in_floats(dtype)
    return np.sum(a, axis, float, keepdims=keepdims) / count(a, axis)


@defines("var")
def _var(a, axis=None, dtype=None, *, ddof=0, keepdims=False):
    _in_floats(dtype)
    centre = np.mean(a) if axis is None else np.mean(a, axis, keepdims=True)
    return np.sum((a - centre) ** 2, axis, keepdims=keepdims) / np.maximum(count(a, axis) - ddof, 0)


@defines("std")
def _std(a, axis=None, dtype=None, *, ddof=0, keepdims=False):
    return np.sqrt(np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@defines("average")
def _average(a, axis=None, weights=None):
    if weights is None:
        return np.mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim != a.ndim:
        a, axis = np.moveaxis(a, axis, -1), -1
    if weights.shape != a.shape[a.ndim - weights.ndim :]:
        raise ValueError("the weights must have the shape of the array, or of its axis")
    total = np.sum(weights, axis)
    if np.any(total == 0):
        raise ZeroDivisionError("the weights sum to zero")
    return np.sum(a * weights, axis) / total


@defines("ptp")
def _ptp(a, axis=None, *, keepdims=False):
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@defines("count_nonzero", fuses=True)
def _count_nonzero(a, axis=None, *, keepdims=False):
    return np.sum(np.not_equal(a, 0), axis, keepdims=keepdims)


@defines("nansum")
def _nansum(a, axis=None, *, keepdims=False):
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


@defines("nanmean")
def _nanmean(a, axis=None, *, keepdims=False):
    return np.nansum(a, axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis, keepdims=keepdims)


@defines("nanmax")
def _nanmax(a, axis=None):
    if np.asarray(a).dtype != float:
        return np.max(a, axis)
    return np.where(np.all(np.isnan(a), axis), np.nan, np.max(np.where(np.isnan(a), -np.inf, a), axis))


@defines("nanmin")
def _nanmin(a, axis=None):
    return -np.nanmax(np.negative(a), axis) if np.asarray(a).dtype == float else np.min(a, axis)


@defines("quantile")
def _quantile(a, q, axis=None):
    ordered = np.sort(a, None) if axis is None else np.sort(np.moveaxis(a, axis, 0), 0)
    if np.any(np.less(q, 0) | np.greater(q, 1)):
        raise ValueError("a quantile must be from 0 to 1")
    place = np.multiply(q, len(ordered) - 1)
    low, high = np.asarray(np.floor(place), int), np.asarray(np.ceil(place), int)
    share = np.reshape(place - low, (*np.shape(q), *(1,) * (ordered.ndim - 1)))
    between = np.where(share == 0, ordered[low], ordered[low] * (1 - share) + ordered[high] * share)
    return np.where(np.isnan(ordered[-1]), np.nan, between)


@defines("percentile")
def _percentile(a, q, axis=None):
    return np.quantile(a, np.divide(q, 100), axis)


@defines("median")
def _median(a, axis=None):
    return np.quantile(a, 0.5, axis)


@defines("unique")
def _unique(ar, *, return_counts=False):
    ordered = np.sort(ar, None)
    first = np.ones(len(ordered), bool)
    first[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return (ordered[first], np.diff(np.append(np.flatnonzero(first), len(first)))) if return_counts else ordered[first]


@defines("bincount")
def _bincount(x, weights=None, minlength=0):
    x = np.asarray(x)
    if np.any(x < 0):
        raise ValueError("`bincount` takes no negative number")
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("there must be a weight for each number")
    totals = np.zeros(max(np.max(x) + 1 if len(x) else 0, minlength), int if weights is None else float)
    np.add.at(totals, x, 1 if weights is None else weights)
    return totals


@defines("searchsorted")
def _searchsorted(a, v, side="left"):
    if side not in ("left", "right"):
        refuse("`side` must be `left` or `right`")
    a, flat = np.asarray(a), np.ravel(v)
    found = np.zeros(len(flat), int)
    for index, x in enumerate(flat):
        low, high = 0, len(a)
        while low < high:
            middle = (low + high) // 2
            y = a[middle]  # A nan comes last.
            if (y < x or (x != x and y == y)) if side == "left" else (y <= x or x != x):
                low = middle + 1
            else:
                high = middle
        found[index] = low
    return found.reshape(np.shape(v))


@defines("interp")
def _interp(x, xp, fp, left=None, right=None):
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if len(xp) != len(fp):
        raise ValueError("`xp` and `fp` differ in length")
    i = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    inside = (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i]) * (x - xp[i]) + fp[i]
    inside = np.where(x > xp[-1], fp[-1] if right is None else right, np.where(x == xp[-1], fp[-1], inside))
    return np.where(x < xp[0], fp[0] if left is None else left, inside)


@defines("diff")
def _diff(a, n=1, axis=-1, prepend=None, append=None):
    a = np.asarray(a)
    edge = (*a.shape[: axis % a.ndim], 1, *a.shape[axis % a.ndim + 1 :])
    if prepend is not None:
        a = np.concatenate((prepend if np.ndim(prepend) else np.full(edge, prepend), a), axis)
    if append is not None:
        a = np.concatenate((a, append if np.ndim(append) else np.full(edge, append)), axis)
    step = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n - 1):
        a = step(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return step(along(a, axis, slice(1, None)), along(a, axis, slice(-1))) if n else a


@defines("gradient")
def _gradient(f, *spacing, axis=None):
    f = np.asarray(f, float)
    if axis is None and f.ndim > 1:
        return tuple(np.gradient(f, *(spacing[own:][:1] or spacing), axis=own) for own in tuple(range(f.ndim)))
    f, x = np.moveaxis(f, axis or 0, -1), spacing[0] if spacing else 1.0
    h = np.diff(x) if np.ndim(x) else np.full(f.shape[-1] - 1, x, float)
    slopes = np.diff(f) / h
    inner = (slopes[..., :-1] * h[1:] + slopes[..., 1:] * h[:-1]) / (h[:-1] + h[1:])
    whole = np.concatenate((slopes[..., 0, None], inner, slopes[..., -1:]), -1)
    return np.ascontiguousarray(np.moveaxis(whole, -1, axis or 0))


@defines("trapezoid trapz scipy.integrate.trapezoid")
def _trapezoid(y, x=None, dx=1.0, axis=-1):
    y = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@defines("convolve")
def _convolve(a, v, mode="full"):
    a, v = np.asarray(a), np.asarray(v)
    short, long = min(len(a), len(v)), max(len(a), len(v))
    edge = np.zeros(len(v) - 1, a.dtype)
    full = np.lib.stride_tricks.sliding_window_view(np.concatenate((edge, a, edge)), len(v)) @ v[::-1]
    return {"full": full, "same": full[(short - 1) // 2 :][:long], "valid": full[short - 1 : long]}[mode]


@defines("apply_along_axis")
def _apply_along_axis(func1d, axis, arr, *args):
    moved = np.moveaxis(arr, axis, -1)
    results = np.array([func1d(line, *args) for line in moved.reshape(-1, moved.shape[-1])])
    whole = results.reshape((*moved.shape[:-1], *results.shape[1:]))
    own = tuple(range(results.ndim - 1))
    return np.moveaxis(whole, tuple(moved.ndim - 1 + k for k in own), tuple(axis % moved.ndim + k for k in own))


@defines("ufunc.reduce")
def _reduce_ufunc(ufunc, array, axis=0):
    names = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}
    return {**names, "logical_and": np.all, "logical_or": np.any}[ufunc.__name__](array, axis)


@defines("scipy.special.logsumexp")
def _logsumexp(a, axis=None, b=None, keepdims=False):
    """An item of no weight does not count for the peak, and is kept from overflowing."""
    peak = np.max(a if b is None else np.where(np.equal(b, 0), -np.inf, a), axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    terms = np.exp(a - peak) if b is None else b * np.exp(np.where(np.equal(b, 0), np.fmin(a - peak, 700), a - peak))
    total = np.log(np.sum(terms, axis, keepdims=True)) + peak
    return total if keepdims else np.sum(total, axis)


@defines("scipy.special.softmax")
def _softmax(x, axis=None):
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


@defines("scipy.special.log_softmax")
def _log_softmax(x, axis=None):
    shifted = x - np.max(x, axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
