"""The public names of the package."""

import os
from collections.abc import Callable

from nablam.lang.diagnostics import Error, Source
from nablam.lang.sources import Unreadable, read_text
from nablam.python.calling import Function, Settings
from nablam.python.modules import Module, read_module
from nablam.python.values import Variant

__all__ = [
    "Error", "Function", "Module", "Variant", "compile", "diff", "grad", "hessian", "hvp", "jacobian", "jvp", "load",
    "value_and_grad", "vjp",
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


def _derivative(name: str, meaning: str) -> Callable[[Function], Function]:
    def derivative(f: Function) -> Function:
        if not isinstance(f, Function):
            raise TypeError(f"`{name}` takes a function of a Nablam module, not {f!r}")
        return f._derivative(name)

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
