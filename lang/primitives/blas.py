"""Large products and factorisations by NumPy's BLAS and LAPACK, which only `--fast-math` lets a program use.

The first operand names the operation, and the others are matrices. The result has no rows where the caller's own
loops must do the work: the matrices are small or ragged, or the result is not finite, or there is none. So they do for
a matrix that is nearly singular, where LAPACK may round to a tiny pivot what the loops find to be zero.
"""

from collections.abc import Sequence
from typing import Any

from nablam.lang.primitives.row import Effect, Primitive

LEAST_WORK = 2**15  # Items of the first matrix times the longer side of the second, if any. As in blas.c.
WORST_CONDITION = 1e12


def on_matrices(operation: str, a: Any, b: Any) -> Any:
    """None if there is no result. The right-hand sides and the solutions of a system are rows."""
    import numpy as np

    try:
        with np.errstate(all="ignore"):
            match operation:
                case "a b" | "a b'" | "a' b":
                    result = (a.T if operation == "a' b" else a) @ (b.T if operation == "a b'" else b)
                case "lower" | "upper" if 8 * len(b) < len(a):  # NumPy would factor the triangle first.
                    return None
                case "solve" | "lower" | "upper":
                    used = np.tril(a) if operation == "lower" else np.triu(a) if operation == "upper" else a
                    result = _solved(used, b)
                case "cholesky":
                    result = np.linalg.cholesky(a)
                    if (a.diagonal() / result.diagonal() ** 2).max() > WORST_CONDITION:
                        return None
                case "logdet":
                    _solved(a, a[:0])
                    result = np.array([[np.linalg.slogdet(a)[1]]])
                case _:
                    return None
            return np.ascontiguousarray(result) if result.size and np.isfinite(result.sum()) else None
    except ValueError:  # The shapes do not fit, or the matrix is singular.
        return None


def _solved(a: Any, sides: Any) -> Any:
    """One more right-hand side, which follows no pattern, has a huge solution if the matrix is nearly singular."""
    import numpy as np

    solutions = np.linalg.solve(a, np.vstack([sides, np.sin(np.arange(1.0, len(a) + 1) ** 2)]).T).T
    if not abs(solutions[-1]).max() * abs(a).max() < WORST_CONDITION:
        raise np.linalg.LinAlgError
    return solutions[:-1]


def _on_rows(operation: str, a: Sequence[Sequence[float]], b: Sequence[Sequence[float]]) -> list[list[float]]:
    ragged = any(len(row) != len(rows[0]) for rows in (a, b) for row in rows)
    if ragged or not a or len(a) * len(a[0]) * max(len(b) or len(a), len(b[0]) if b else 0) < LEAST_WORK:
        return []
    import numpy as np

    result = on_matrices(operation, np.array(a, float), np.array(b, float))
    return [] if result is None else list(result.tolist())


_MATRICES = "string -> float array array -> float array array -> float array array"

ROWS = [
    # For the library. It gives no rows, and `ad` makes that final in code that it differentiates. What is left of it
    # when all derivatives are gone, the pass `blas` turns into the other.
    Primitive("_by_blas", "string -> 'a -> 'b -> 'c array", lambda *_: [], effect=Effect.READS, allocates=True),
    Primitive(
        "_blas",
        _MATRICES,
        _on_rows,
        effect=Effect.READS,
        noun="matrix",
        allocates=True,
        c="blas({at}, {shape}, {row_shape}, {0}, {1}, {2})",
    ),
]
