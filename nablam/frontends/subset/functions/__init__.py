"""The functions, methods and attributes of Python, NumPy and SciPy that are translated."""

import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from nablam.frontends.subset import arrays, indexing, operators
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.functions import algebra, composed, elementwise, python, shapes
from nablam.frontends.subset.functions.table import TABLE, Builtin
from nablam.frontends.subset.writer import Code, Writer, constant

__all__ = [
    "Builtin", "algebra", "attribute", "built_in", "composed", "elementwise", "folds", "method", "python", "shapes",
]  # fmt: skip

# The methods of an array that are NumPy's functions of the same name.
_METHODS = (
    "all", "any", "argmax", "argmin", "argsort", "clip", "conjugate", "copy", "cumprod", "cumsum", "diagonal", "dot",
    "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take",
    "trace", "var",
)  # fmt: skip
# Each is looked at only once the caller has imported it.
_MODULES = ("numpy", "math", "builtins", "functools", "copy", "scipy.special", "scipy.linalg", "scipy.integrate")
_FOLDED = (
    abs, bool, divmod, float, int, len, max, min, pow, round, str, sum, np.dtype, np.finfo, np.iinfo, np.issubdtype,
)  # fmt: skip


@cache
def _by_identity(modules: tuple[str, ...]) -> dict[int, Builtin]:
    found = {}
    for name, builtin in TABLE.items():
        root = next((own for own in modules if name.startswith(f"{own}.")), "")
        value: Any = sys.modules.get(root)
        for part in name.removeprefix(f"{root}.").split("."):
            value = getattr(value, part, None)
        if root and value:
            found[id(value)] = builtin
        elif name.startswith("own."):
            found[id(builtin.run)] = builtin
    return found


def built_in(value: Any) -> Builtin | None:
    return _by_identity(tuple([name for name in _MODULES if name in sys.modules])).get(id(value))


def folds(function: Any, arguments: Sequence[Code]) -> Code | None:
    """The value of a call that has no effect and only constants for arguments."""
    owner = getattr(function, "__self__", None)
    pure = (
        owner is math or isinstance(owner, str) or isinstance(function, np.ufunc) or any(function is f for f in _FOLDED)
    )
    return operators.folded(function, *arguments) if pure else None


def method(whole: Code, name: str) -> Builtin | None:
    if isinstance(whole.kind, k.Array) or k.scalar(whole.kind):
        return TABLE.get(f"ndarray.{name}") or (TABLE[f"numpy.{name}"] if name in _METHODS else None)
    if isinstance(whole.value, np.ufunc):
        return TABLE.get(f"ufunc.{name}")
    listed = isinstance(whole.kind, k.List) or getattr(whole.kind, "form", None) == k.FIXED_LIST
    return TABLE.get(f"{'list' if listed else 'dict' if indexing.is_dict(whole) else ''}.{name}")


def attribute(w: Writer, whole: Code, name: str) -> Code | None:
    if isinstance(whole.kind, k.List) and name == "shape":
        return shapes.list_shape(w, whole)
    if not (isinstance(whole.kind, k.Array) or k.scalar(whole.kind)):
        return None
    if name == "dtype":
        return constant(np.dtype({k.BOOL: bool, k.INT64: np.int64}.get(arrays.kind_of(w, whole).item, np.float64)))
    functions = {"shape": np.shape, "ndim": np.ndim, "size": np.size, "T": np.transpose, "real": np.real}
    return w.apply(constant(functions[name]), [whole]) if name in functions else None
