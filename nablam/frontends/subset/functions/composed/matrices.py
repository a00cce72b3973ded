"""Products, norms and linear systems."""

# mypy: ignore-errors

import math

import numpy as np

from nablam.frontends.subset.functions.algebra import solve_lower
from nablam.frontends.subset.functions.python import refuse
from nablam.frontends.subset.functions.table import defines_in_python as defines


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
def _cross(a, b, *, axis=-1):
    (x, y, z), (u, v, w) = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0)
    return np.stack((y * w - z * v, z * u - x * w, x * v - y * u), axis)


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
    spread = np.sqrt(np.diag(matrix) if np.ndim(matrix) else matrix)
    return np.clip(matrix / (spread[:, None] if np.ndim(matrix) else spread) / spread, -1, 1)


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


@defines("numpy.linalg.pinv scipy.linalg.pinv")
def _pinv(a):
    """By a QR factorisation, in which each column is made orthogonal to those before it twice."""
    a = np.asarray(a, float)
    columns = np.array(a.T if a.shape[0] >= a.shape[1] else a)
    q = np.zeros(columns.shape)
    for j, column in enumerate(columns):
        rest = column - q @ column @ q
        rest = rest - q @ rest @ q
        if not np.linalg.norm(rest) > 1e-12 * np.linalg.norm(a):
            raise ValueError("`pinv` is translated only for a matrix of full rank")
        q[j] = rest / np.linalg.norm(rest)
    inverse = np.linalg.solve(q @ columns.T, q)
    return inverse if a.shape[0] >= a.shape[1] else inverse.T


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
