"""The functions that are written in the subset itself, on top of the others. None of this runs as Python.

Each is translated in the place of its call, so it may return only where the `if`s around are decided while
translating. One that `fuses` must use each array that it takes only once.
"""

# mypy: ignore-errors

import math

import numpy as np

from nablam.frontends.subset.functions import table
from nablam.frontends.subset.functions.algebra import solve_lower
from nablam.frontends.subset.functions.elementwise import count
from nablam.frontends.subset.functions.python import present, refuse


def defines(names, **options):
    return table.defines(names, in_python=True, **options)


# ---- Python ----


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


# ---- Making arrays ----


@defines("zeros empty")
def _zeros(shape, dtype=float):
    return np.full(shape, 0, dtype or float)


@defines("ones")
def _ones(shape, dtype=float):
    return np.full(shape, 1, dtype or float)


@defines("full_like")
def _full_like(a, fill_value, dtype=None, *, shape=None):
    a = np.asarray(a)
    return np.full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


@defines("zeros_like empty_like")
def _zeros_like(a, dtype=None, *, shape=None):
    return np.full_like(a, 0, dtype, shape=shape)


@defines("ones_like")
def _ones_like(a, dtype=None, *, shape=None):
    return np.full_like(a, 1, dtype, shape=shape)


@defines("eye")
def _eye(N, M=None, k=0, dtype=float):
    return np.asarray(np.arange(k, N + k)[:, None] == np.arange(N if M is None else M), dtype)


@defines("identity")
def _identity(n, dtype=float):
    return np.eye(n, dtype=dtype)


@defines("tri")
def _tri(N, M=None, k=0, dtype=float):
    return np.asarray(np.arange(k, N + k)[:, None] >= np.arange(N if M is None else M), dtype)


@defines("linspace")
def _linspace(start, stop, num=50, endpoint=True, retstep=False, dtype=None):
    if num < 0:
        raise ValueError("the number of samples must not be negative")
    start, stop, steps = np.asarray(start, float), np.asarray(stop, float), num - 1 if endpoint else num
    step = (stop - start) / max(steps, 1)
    index = np.arange(num)[(slice(None), *(None,) * np.ndim(step))]
    points = np.asarray(np.where((index == steps) & (steps > 0), stop, index * step + start), dtype)
    return (points, step) if retstep else points


@defines("logspace")
def _logspace(start, stop, num=50, endpoint=True, base=10.0):
    return base ** np.linspace(start, stop, num, endpoint)


@defines("meshgrid")
def _meshgrid(*xi, indexing="xy"):
    swapped = indexing == "xy" and len(xi) > 1
    lines = tuple(np.ravel(x) for x in ((xi[1], xi[0], *xi[2:]) if swapped else xi))
    shape = tuple(len(line) for line in lines)
    grids = tuple(
        np.array(np.broadcast_to(line[(slice(None), *(None,) * (len(xi) - 1 - axis))], shape))
        for axis, line in enumerate(lines)
    )
    return (grids[1], grids[0], *grids[2:]) if swapped else grids


@defines("diag")
def _diag(v, k=0):
    v = np.asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    matrix = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    np.diagonal(matrix, k)[:] = v
    return matrix


@defines("fill_diagonal")
def _fill_diagonal(a, val):
    np.diagonal(a)[:] = val


@defines("ndarray.fill")
def _fill(a, value):
    a[...] = value


@defines("ndarray.sort")
def _sort_array(a, axis=-1):
    a[...] = np.sort(a, axis)


@defines("tril")
def _tril(m, k=0):
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2], m.shape[-1], k, bool), m, np.zeros((), m.dtype))


@defines("triu")
def _triu(m, k=0):
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2], m.shape[-1], k - 1, bool), np.zeros((), m.dtype), m)


@defines("tril_indices")
def _tril_indices(n, k=0, m=None):
    return np.nonzero(np.tri(n, m, k, bool))


@defines("triu_indices")
def _triu_indices(n, k=0, m=None):
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@defines("diag_indices")
def _diag_indices(n):
    return np.arange(n), np.arange(n)


@defines("diag_indices_from")
def _diag_indices_from(arr):
    return np.diag_indices(len(arr))


# ---- Shapes ----


@defines("own.along")
def along(a, axis, index):
    return a[(*(slice(None),) * (axis % a.ndim), index)]


@defines("atleast_1d")
def _atleast_1d(a):
    return np.array(a, copy=False, ndmin=1)


@defines("atleast_2d")
def _atleast_2d(a):
    return np.array(a, copy=False, ndmin=2)


@defines("hstack")
def _hstack(tup):
    parts = tuple(np.atleast_1d(part) for part in tup)
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@defines("vstack")
def _vstack(tup):
    return np.concatenate(tuple(np.atleast_2d(part) for part in tup))


@defines("column_stack")
def _column_stack(tup):
    return np.concatenate(tuple(np.atleast_2d(part).T if np.ndim(part) < 2 else part for part in tup), 1)


@defines("dstack")
def _dstack(tup):
    return np.concatenate(tuple(np.atleast_2d(part)[..., None] if np.ndim(part) < 3 else part for part in tup), 2)


@defines("block")
def _block(arrays):
    if isinstance(arrays[0], list):
        return np.vstack(tuple(np.hstack(tuple(np.atleast_2d(part) for part in row)) for row in arrays))
    return np.hstack(arrays)


@defines("append")
def _append(arr, values, axis=None):
    return np.concatenate((arr, values), axis)


@defines("insert")
def _insert(arr, obj, values, axis=None):
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    if np.ndim(obj):
        refuse("`insert` is translated for one index")
    if not -arr.shape[axis] <= obj <= arr.shape[axis]:
        raise IndexError("the index is out of bounds")
    values = np.moveaxis(np.array(values, arr.dtype, ndmin=arr.ndim), 0, axis)
    shape = tuple(values.shape[own] if own == axis % arr.ndim else arr.shape[own] for own in range(arr.ndim))
    parts = along(arr, axis, slice(obj)), np.broadcast_to(values, shape), along(arr, axis, slice(obj, None))
    return np.concatenate(parts, axis)


@defines("delete")
def _delete(arr, obj, axis=None):
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    kept = np.ones(arr.shape[axis], bool)
    kept[obj] = False
    return along(arr, axis, kept)


@defines("split")
def _split(ary, indices_or_sections, axis=0):
    if np.ndim(indices_or_sections):
        cuts = (None, *indices_or_sections, None)
        return [along(ary, axis, slice(start, stop)) for start, stop in zip(cuts, cuts[1:])]  # noqa: B905, RUF007
    size, rest = divmod(ary.shape[axis], indices_or_sections)
    if rest:
        raise ValueError("the array does not split into equal parts")
    return [along(ary, axis, slice(i * size, (i + 1) * size)) for i in range(indices_or_sections)]


@defines("take")
def _take(a, indices, axis=None):
    return np.ravel(a)[np.asarray(indices)] if axis is None else along(np.asarray(a), axis, np.asarray(indices))


@defines("take_along_axis")
def _take_along_axis(arr, indices, axis=-1):
    rank = arr.ndim
    lines = tuple(np.arange(n)[(slice(None), *(None,) * (rank - 1 - own))] for own, n in enumerate(arr.shape))
    return arr[(*lines[: axis % rank], indices, *lines[axis % rank + 1 :])]


@defines("ix_")
def _ix(*args):
    lines = tuple(np.flatnonzero(a) if np.asarray(a).dtype == bool else np.asarray(a) for a in args)
    return tuple(line[(slice(None), *(None,) * (len(args) - 1 - axis))] for axis, line in enumerate(lines))


@defines("flatnonzero")
def _flatnonzero(a):
    return np.nonzero(np.ravel(a))[0]


@defines("argwhere")
def _argwhere(a):
    return np.stack(np.nonzero(a), 1)


@defines("flip")
def _flip(m, axis=None):
    m = np.asarray(m)
    for own in tuple(range(m.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,):
        m = along(m, own, slice(None, None, -1))
    return m


@defines("flipud")
def _flipud(m):
    return np.flip(m, 0)


@defines("fliplr")
def _fliplr(m):
    return np.flip(m, 1)


@defines("roll")
def _roll(a, shift, axis=None):
    a = np.asarray(a)
    if axis is None:
        return np.roll(a.ravel(), shift, 0).reshape(a.shape) if a.ndim != 1 else np.roll(a, shift, 0)
    for index, own in enumerate(axis if isinstance(axis, tuple) else (axis,)):
        cut = -(shift[index] if np.ndim(shift) else shift) % max(a.shape[own], 1)
        a = np.concatenate((along(a, own, slice(cut, None)), along(a, own, slice(cut))), own)
    return a


@defines("repeat")
def _repeat(a, repeats, axis=None):
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    if np.any(np.asarray(repeats) < 0):
        raise ValueError("the number of repeats must not be negative")
    if not np.ndim(repeats):
        return along(a, axis, np.arange(a.shape[axis] * repeats) // repeats)
    ends = np.cumsum(np.broadcast_to(repeats, a.shape[axis]))
    return along(a, axis, np.searchsorted(ends, np.arange(ends[-1]), "right"))


@defines("tile")
def _tile(A, reps):
    reps = tuple(reps) if np.ndim(reps) else (reps,)
    A = np.array(A, copy=False, ndmin=len(reps))
    pairs = tuple(zip((1,) * (A.ndim - len(reps)) + reps, A.shape, strict=True))
    spread = np.broadcast_to(np.expand_dims(A, tuple(range(0, 2 * A.ndim, 2))), sum(pairs, ()))
    return np.array(spread).reshape(tuple(times * n for times, n in pairs))


@defines("pad")
def _pad(array, pad_width, mode="constant", *, constant_values=0):
    array = np.asarray(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("a width must not be negative")
    for axis, n in enumerate(array.shape):
        index = np.arange(-widths[axis, 0], n + widths[axis, 1])
        if mode == "constant":
            values = np.broadcast_to(constant_values, (array.ndim, 2))[axis]
            sides = tuple(
                np.full((*array.shape[:axis], widths[axis, side], *array.shape[axis + 1 :]), values[side], array.dtype)
                for side in (0, 1)
            )
            array = np.concatenate((sides[0], array, sides[1]), axis)
        elif mode == "edge":
            array = along(array, axis, np.clip(index, 0, n - 1))
        elif mode == "wrap":
            array = along(array, axis, index % n)
        elif mode == "reflect":
            array = along(array, axis, n - 1 - np.abs(index % max(2 * n - 2, 1) - (n - 1)))
        elif mode == "symmetric":
            array = along(array, axis, np.minimum(index % (2 * n), 2 * n - 1 - index % (2 * n)))
        else:
            refuse("this mode of `pad` is not translated")
    return array


# ---- Item by item ----


@defines("clip", fuses=True, takes_none=True)
def _clip(a, a_min=None, a_max=None, out=None, *, min=None, max=None):
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return np.positive(a if high is None else np.minimum(a, high), out=out)


@defines("round around")
def _round(a, decimals=0):
    a = np.asarray(a)
    if a.dtype != float:
        return a if decimals >= 0 else np.asarray(np.rint(a / 10.0**-decimals) * 10.0**-decimals, int)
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


# ---- Along axes ----


@defines("mean", fuses=True)
def _mean(a, axis=None, dtype=None, *, keepdims=False):
    return np.sum(a, axis, float, keepdims=keepdims) / count(a, axis)


@defines("var")
def _var(a, axis=None, dtype=None, *, ddof=0, keepdims=False):
    centre = np.mean(a) if axis is None else np.mean(a, axis, keepdims=True)
    return np.sum((a - centre) ** 2, axis, keepdims=keepdims) / np.maximum(count(a, axis) - ddof, 0)


@defines("std")
def _std(a, axis=None, dtype=None, *, ddof=0, keepdims=False):
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@defines("average")
def _average(a, axis=None, weights=None):
    if weights is None:
        return np.mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim != a.ndim:
        a, axis = np.moveaxis(a, axis, -1), -1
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
    return np.where(np.all(np.isnan(a), axis), np.nan, np.max(np.where(np.isnan(a), -np.inf, a), axis))


@defines("nanmin")
def _nanmin(a, axis=None):
    return -np.nanmax(np.negative(a), axis)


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
    totals = np.zeros(max(np.max(x) + 1 if len(x) else 0, minlength), int if weights is None else float)
    np.add.at(totals, x, 1 if weights is None else weights)
    return totals


@defines("searchsorted")
def _searchsorted(a, v, side="left"):
    a, flat = np.asarray(a), np.ravel(v)
    found = np.zeros(len(flat), int)
    for index, x in enumerate(flat):
        low, high = 0, len(a)
        while low < high:
            middle = (low + high) // 2
            if x != x or (a[middle] < x if side == "left" else a[middle] <= x):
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
    return np.moveaxis(np.concatenate((slopes[..., 0, None], inner, slopes[..., -1:]), -1), -1, axis or 0)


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
    peak = np.max(a, axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    total = np.log(np.sum(np.exp(a - peak) if b is None else b * np.exp(a - peak), axis, keepdims=True)) + peak
    return total if keepdims else np.sum(total, axis)


@defines("scipy.special.softmax")
def _softmax(x, axis=None):
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


@defines("scipy.special.log_softmax")
def _log_softmax(x, axis=None):
    shifted = x - np.max(x, axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


# ---- Products and matrices ----


@defines("dot", fuses=True)
def _dot(a, b):
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, b)
    return np.matmul(a, b) if np.ndim(b) <= 2 else np.tensordot(a, b, (-1, -2))


@defines("vdot")
def _vdot(a, b):
    return np.ravel(a) @ np.ravel(b)


@defines("inner")
def _inner(a, b):
    return np.dot(a, b) if np.ndim(a) == 0 or np.ndim(b) <= 1 else np.tensordot(a, b, (-1, -1))


@defines("outer")
def _outer(a, b):
    return np.ravel(a)[:, None] * np.ravel(b)


@defines("ufunc.outer")
def _outer_ufunc(ufunc, a, b):
    return ufunc(np.expand_dims(a, tuple(range(-np.ndim(b), 0))), b)


@defines("tensordot")
def _tensordot(a, b, axes=2):
    left, right = axes if isinstance(axes, (tuple, list)) else (tuple(range(-axes, 0)), tuple(range(axes)))
    summed = len(left) if np.ndim(left) else 1
    a, b = np.moveaxis(a, left, tuple(range(-summed, 0))), np.moveaxis(b, right, tuple(range(summed)))
    if a.shape[a.ndim - summed :] != b.shape[:summed]:
        raise ValueError("the axes that are summed differ in length")
    first, inner, last = a.shape[: a.ndim - summed], math.prod(b.shape[:summed]), b.shape[summed:]
    return (a.reshape(math.prod(first), inner) @ b.reshape(inner, math.prod(last))).reshape(first + last)


@defines("kron")
def _kron(a, b):
    rank = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, copy=False, ndmin=rank), np.array(b, copy=False, ndmin=rank)
    blocks = np.expand_dims(a, tuple(range(1, 2 * rank, 2))) * np.expand_dims(b, tuple(range(0, 2 * rank, 2)))
    return blocks.reshape(tuple(m * n for m, n in zip(a.shape, b.shape, strict=True)))


@defines("cross")
def _cross(a, b):
    (x, y, z), (u, v, w) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    return np.stack((y * w - z * v, z * u - x * w, x * v - y * u), -1)


@defines("trace")
def _trace(a, offset=0, axis1=0, axis2=1):
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@defines("cov")
def _cov(m, y=None, rowvar=True, bias=False, ddof=None):
    given = (m,) if y is None else (m, y)
    rows = np.vstack(tuple(x if rowvar or np.ndim(x) < 2 else np.transpose(x) for x in given))
    rows = rows - np.mean(rows, 1, keepdims=True)
    matrix = rows @ rows.T / np.maximum(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return matrix[0, 0] if y is None and np.ndim(m) == 1 else matrix


@defines("corrcoef")
def _corrcoef(x, y=None, rowvar=True):
    matrix = np.cov(x, y, rowvar)
    spread = np.sqrt(np.diag(matrix))
    return np.clip(matrix / spread[:, None] / spread, -1, 1)


@defines("numpy.linalg.norm scipy.linalg.norm", fuses=True)
def _norm(x, ord=None, axis=None, keepdims=False):
    matrix = (np.ndim(x) == 2 if axis is None else isinstance(axis, tuple)) and ord is not None
    if ord is None or ord == "fro" or (not matrix and ord == 2):
        return np.sqrt(np.sum(np.square(np.asarray(x, float)), axis, keepdims=keepdims))
    sizes = np.abs(np.asarray(x, float))
    if matrix:
        if axis is not None or keepdims or ord not in (1, -1, np.inf, -np.inf):
            refuse("of the norms of a matrix, only `fro`, 1 and `inf` are translated")
        return (np.max if ord > 0 else np.min)(np.sum(sizes, 0 if abs(ord) == 1 else 1))
    if abs(ord) == np.inf:
        result = np.max(sizes, axis, keepdims=keepdims) if ord > 0 else np.min(sizes, axis, keepdims=keepdims)
    elif ord == 0:
        result = np.sum(sizes != 0, axis, float, keepdims=keepdims)
    else:
        result = np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)
    return result


@defines("numpy.linalg.inv scipy.linalg.inv")
def _inv(a):
    return np.linalg.solve(a, np.eye(len(a)))


@defines("numpy.linalg.matrix_power")
def _matrix_power(a, n):
    power, result = np.linalg.inv(a) if n < 0 else np.asarray(a), np.eye(len(a), dtype=np.asarray(a).dtype)
    for _ in range(abs(n)):
        result = result @ power
    return result


@defines("numpy.linalg.multi_dot")
def _multi_dot(arrays):
    product = arrays[0]
    for other in arrays[1:]:
        product = np.dot(product, other)
    return product


@defines("scipy.linalg.solve")
def _solve(a, b):
    return np.linalg.solve(a, b)


@defines("scipy.linalg.cholesky own.cholesky")
def _cholesky(a, lower=False, *, check_finite=True):
    return np.linalg.cholesky(a) if lower else np.linalg.cholesky(np.transpose(a)).T


@defines("scipy.linalg.cho_factor")
def _cho_factor(a, lower=False, *, check_finite=True):
    return _cholesky(a, lower), lower


@defines("scipy.linalg.solve_triangular own.solve_triangular")
def _solve_triangular(a, b, trans=0, lower=False, *, check_finite=True):
    a, lower = (np.asarray(a), lower) if trans in (0, "N") else (np.transpose(a), not lower)
    return solve_lower(a, b) if lower else solve_lower(a[::-1, ::-1], np.asarray(b)[::-1])[::-1]


@defines("scipy.linalg.cho_solve")
def _cho_solve(c_and_lower, b, *, check_finite=True):
    factor, lower = c_and_lower
    factor = factor if lower else factor.T
    return _solve_triangular(factor, solve_lower(factor, b), 1, True)
