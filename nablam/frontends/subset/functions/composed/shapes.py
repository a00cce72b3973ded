"""Joining, splitting and rearranging arrays."""

# mypy: ignore-errors

import numpy as np

from nablam.frontends.subset.functions.python import refuse
from nablam.frontends.subset.functions.table import defines_in_python as defines


@defines("own.along")
def along(a, axis, index):
    return a[(*(slice(None),) * (axis % a.ndim), index)]


@defines("atleast_1d")
def _atleast_1d(a, *others):
    return tuple(np.atleast_1d(own) for own in (a, *others)) if others else np.array(a, copy=False, ndmin=1)


@defines("atleast_2d")
def _atleast_2d(a, *others):
    return tuple(np.atleast_2d(own) for own in (a, *others)) if others else np.array(a, copy=False, ndmin=2)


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
    if not isinstance(arrays[0], list):
        return np.concatenate(tuple(np.atleast_1d(part) for part in arrays), -1)
    if isinstance(arrays[0][0], list):
        refuse("`block` is translated for a list, or a list of lists")
    return np.concatenate(tuple(np.concatenate(tuple(np.atleast_2d(part) for part in row), -1) for row in arrays), -2)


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
    indices = np.add(indices, 0)  # Bools are no mask here.
    taken = np.ravel(a)[indices] if axis is None else along(np.asarray(a), axis, indices)
    return taken if np.ndim(indices) else np.array(taken)


@defines("take_along_axis")
def _take_along_axis(arr, indices, axis=-1):
    rank, lines = arr.ndim, np.ix_(*tuple(np.arange(n) for n in arr.shape))
    return arr[(*lines[: axis % rank], indices, *lines[axis % rank + 1 :])]


@defines("ix_")
def _ix(*args):
    lines = tuple(np.flatnonzero(a) if np.asarray(a).dtype == bool else np.asarray(a) for a in args)
    return np.meshgrid(*lines, indexing="ij", sparse=True)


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
    axes = axis if isinstance(axis, tuple) else (axis,)
    for index, own in enumerate(axes):
        places = np.broadcast_to(shift, len(axes))[index] if len(axes) > 1 else np.sum(shift)
        cut = -places % max(a.shape[own], 1)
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
    return along(a, axis, np.searchsorted(ends, np.arange(ends[-1] if len(ends) else 0), "right"))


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
