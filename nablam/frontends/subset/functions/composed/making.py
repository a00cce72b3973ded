"""Making arrays."""

# mypy: ignore-errors

import numpy as np

from nablam.frontends.subset.functions.python import refuse
from nablam.frontends.subset.functions.table import defines_in_python as defines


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


@defines("ascontiguousarray")
def _ascontiguousarray(a, dtype=None):
    a = np.atleast_1d(np.asarray(a, dtype))
    return np.ravel(a).reshape(a.shape)


@defines("asarray_chkfinite")
def _asarray_chkfinite(a, dtype=None):
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("the array must have no inf or nan")
    return a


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
    points = np.where((index == steps) & (steps > 0), stop, index * step + start)
    points = np.asarray(np.floor(points) if np.asarray(0.0, dtype).dtype == int else points, dtype)
    return (points, np.where(steps > 0, step, np.nan)) if retstep else points


@defines("logspace")
def _logspace(start, stop, num=50, endpoint=True, base=10.0):
    return base ** np.linspace(start, stop, num, endpoint)


@defines("meshgrid")
def _meshgrid(*xi, indexing="xy", sparse=False):
    if indexing not in ("xy", "ij"):
        refuse("`indexing` must be `xy` or `ij`")
    swapped = indexing == "xy" and len(xi) > 1
    lines = tuple(np.ravel(x) for x in ((xi[1], xi[0], *xi[2:]) if swapped else xi))
    shape = tuple(len(line) for line in lines)
    axes = tuple(range(len(xi)))
    lines = tuple(np.expand_dims(line, axes[:axis] + axes[axis + 1 :]) for axis, line in enumerate(lines))
    grids = tuple(np.array(line if sparse else np.broadcast_to(line, shape)) for line in lines)
    return (grids[1], grids[0], *grids[2:]) if swapped else grids


@defines("indices")
def _indices(dimensions):
    return np.stack(np.meshgrid(*tuple(np.arange(n) for n in dimensions), indexing="ij"))


@defines("diag")
def _diag(v, k=0):
    v = np.asarray(v)
    if v.ndim > 2:
        refuse("`diag` takes a vector or a matrix")
    if v.ndim != 1:
        return np.diagonal(v, k)
    matrix = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    np.diagonal(matrix, k)[:] = v
    return matrix


@defines("fill_diagonal")
def _fill_diagonal(a, val):
    if a.ndim > 2:
        a[np.diag_indices_from(a)] = val
    else:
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
def _diag_indices(n, ndim=2):
    return (np.arange(n),) * ndim


@defines("diag_indices_from")
def _diag_indices_from(arr):
    if arr.ndim < 2 or arr.shape != (len(arr),) * arr.ndim:
        raise ValueError("the array must have two axes or more, all of one length")
    return np.diag_indices(len(arr), arr.ndim)
