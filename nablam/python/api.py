"""The public names of the package."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, update_wrapper
from types import FunctionType
from typing import Any, overload

from nablam.frontends.subset.definition import Target, read_function
from nablam.lang.diagnostics import Error, Source
from nablam.lang.parse.sources import Unreadable, read_text
from nablam.python.calling import Function, Settings, room
from nablam.python.modules import Module, read_module
from nablam.python.translated import Translated
from nablam.python.values import Variant

__all__ = [
    "Error", "Function", "Module", "Variant", "compile", "diff", "from_onnx", "function", "grad", "hessian", "hvp",
    "jacobian", "jvp", "load", "load_ipython_extension", "value_and_grad", "vjp",
]  # fmt: skip


def load(path: str | os.PathLike[str], backend: str = "interp", ad: str = "auto") -> Module:
    """The definitions of a file, checked but not run. `backend` is "interp" or "c"."""
    try:
        source = Source(os.fspath(path), read_text(os.fspath(path)))
    except Unreadable as failure:
        cause = failure.__context__
        raise cause if isinstance(cause, OSError) else ValueError(str(failure)) from None
    return read_module(source, Settings(backend, ad))


def compile(source: str, backend: str = "interp", ad: str = "auto") -> Module:
    """`load`, for the text of a program."""
    if not isinstance(source, str):
        raise TypeError(f"`source` must be the text of a program, not a {type(source).__name__}: `load` reads a file")
    return read_module(Source("<source>", source), Settings(backend, ad))


def from_onnx(
    path: str | os.PathLike[str], backend: str = "interp", ad: str = "auto", dims: Mapping[str, int] | None = None
) -> tuple[Any, Function]:
    """The weights of a model, and `forward(weights, *inputs)`. `dims` has sizes for the named dimensions."""
    from nablam.frontends.onnx.model import read_model

    weights, text = read_model(path, dims or {})
    return weights, read_module(Source(f"<{os.fspath(path)} in Nablam>", text), Settings(backend, ad))["forward"]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nablam` calls."""
    from nablam.python.magic import Cells

    shell.register_magics(Cells)


@overload
def function(f: Callable[..., Any], /, *, backend: str = ..., ad: str = ...) -> Function: ...
@overload
def function(*, backend: str = ..., ad: str = ...) -> Callable[[Callable[..., Any]], Function]: ...
def function(f: Callable[..., Any] | None = None, /, *, backend: str = "interp", ad: str = "auto") -> Any:
    """Translate a Python function to Nablam. A decorator, with or without its options."""
    if f is None:
        return partial(function, backend=backend, ad=ad)
    with room():
        translated = Translated(Target(read_function(f)), Settings(backend, ad))
    return update_wrapper(translated, f, assigned=["__doc__", "__module__"], updated=[])


class _Same:
    """A function, as equal to those that run the same code on the same variables, as a `lambda` in a loop does."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.f, self.parts = f, [f]  # Holding the parts keeps their ids from being used again.
        if isinstance(f, FunctionType):
            self.parts = [f.__code__, f.__globals__, *(f.__closure__ or ()), *(f.__defaults__ or ())]  # type: ignore[list-item]
        self.key = tuple(map(id, self.parts))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.key == other.key


@lru_cache(maxsize=64)
def _translated(same: _Same) -> Function:
    return function(same.f)


def _derivative(name: str, meaning: str) -> Callable[[Callable[..., Any]], Function]:
    def derivative(f: Callable[..., Any]) -> Function:
        own = f if isinstance(f, Function) else _translated(_Same(f))
        if not own._names:
            raise TypeError(f"`{name}` takes a function with a parameter, and `{own.__name__}` has none")
        return own._derivatives.get(name) or own._derivatives.setdefault(name, own._derivative(name))

    derivative.__name__ = derivative.__qualname__ = name
    derivative.__doc__ = f"{meaning}. Further arguments are passed on to `f`, as constants."
    derivative.__module__ = "nablam"
    return derivative


diff = _derivative("diff", "`diff(f)(x)` is the derivative of `f` at the float `x`, by forward mode")
grad = _derivative("grad", "`grad(f)(x)` is the gradient of `f` at `x`, in the shape of `x`")
value_and_grad = _derivative("value_and_grad", "`value_and_grad(f)(x)` is `f(x)` and its gradient")
jvp = _derivative("jvp", "`jvp(f)(x, tangent)` is `f(x)` and its change along `tangent`")
vjp = _derivative("vjp", "`vjp(f)(x, cotangent)` is `f(x)`, and `cotangent` pulled back to `x`")
hvp = _derivative("hvp", "`hvp(f)(x, vector)` is the Hessian of `f` at `x` times `vector`")
jacobian = _derivative("jacobian", "`jacobian(f)(x)` has a row for each float of `f(x)` and a column for each of `x`")
hessian = _derivative("hessian", "`hessian(f)(x)` is the matrix of the second derivatives of `f` at `x`")
