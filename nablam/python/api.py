"""The public names of the package."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any, Protocol, overload

import numpy as np

from nablam.frontends.derivatives import Derivative
from nablam.frontends.subset.definition import Target, read_function
from nablam.lang.diagnostics import Error, Source
from nablam.lang.parse.sources import Unreadable, read_text
from nablam.python.calling import Function, Settings, room
from nablam.python.modules import Module, read_module
from nablam.python.translated import Translated
from nablam.python.values import Record, Variant

__all__ = [
    "Error", "Function", "Module", "Record", "Variant", "compile", "diff", "from_onnx", "function", "grad", "hessian",
    "hvp", "jacobian", "jvp", "load", "load_ipython_extension", "pullback", "to_jax", "to_torch", "value_and_grad",
    "vjp",
]  # fmt: skip


def load(path: str | os.PathLike[str], backend: str = "interp", ad: str = "auto", fast_math: bool = False) -> Module:
    """The definitions of a file, checked but not run. `backend` is "interp" or "c"."""
    try:
        source = Source(os.fspath(path), read_text(os.fspath(path)))
    except Unreadable as failure:
        cause = failure.__context__
        raise cause if isinstance(cause, OSError) else ValueError(str(failure)) from None
    return read_module(source, Settings(backend, ad, fast_math))


def compile(source: str, backend: str = "interp", ad: str = "auto", fast_math: bool = False) -> Module:
    """`load`, for the text of a program."""
    if not isinstance(source, str):
        raise TypeError(f"`source` must be the text of a program, not a {type(source).__name__}: `load` reads a file")
    return read_module(Source("<source>", source), Settings(backend, ad, fast_math))


def from_onnx(
    path: str | os.PathLike[str],
    backend: str = "interp",
    ad: str = "auto",
    dims: Mapping[str, int] | None = None,
    fast_math: bool = False,
    named: bool = False,
    constants: Collection[str] = (),
) -> tuple[Any, Function]:
    """The weights of a model, and `forward(weights, *inputs)`. `dims` has sizes for the named dimensions.

    The weights are a dict if they are `named`, and else a tuple. `constants` names initializers that are no weights.
    """
    from nablam.frontends.onnx.model import read_model

    with room():
        model = read_model(path, dims or {}, named, constants)
    source = Source(f"<{os.fspath(path)} in Nablam>", model.text)
    forward = Module(source, model.items, Settings(backend, ad, fast_math), printed=True)["forward"]
    forward.constants = model.constants
    return model.weights, forward


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nablam` calls."""
    from nablam.python.magic import Cells

    shell.register_magics(Cells)


@overload
def function(f: Callable[..., Any], /, *, backend: str = ..., ad: str = ..., fast_math: bool = ...) -> Function: ...
@overload
def function(
    *, backend: str = ..., ad: str = ..., fast_math: bool = ...
) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    f: Callable[..., Any] | None = None, /, *, backend: str = "interp", ad: str = "auto", fast_math: bool = False
) -> Any:
    """Translate a Python function to Nablam. A decorator, with or without its options."""
    if f is None:
        return partial(function, backend=backend, ad=ad, fast_math=fast_math)
    with room():
        translated = Translated(_target(f), Settings(backend, ad, fast_math))
    return update_wrapper(translated, f, assigned=["__doc__", "__module__"], updated=[])


def _target(f: Callable[..., Any]) -> Target:
    if isinstance(f, MethodType):
        return Target(read_function(f.__func__), bound=(f,))
    return Target(read_function(f))


class _Same:
    """A function, as equal to those that run the same code on the same variables, as a `lambda` in a loop does."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.f, self.parts = f, [f]  # Holding the parts keeps their ids from being used again.
        if isinstance(f, FunctionType):
            self.parts = [f.__code__, f.__globals__, *(f.__closure__ or ()), *(f.__defaults__ or ())]  # type: ignore[list-item]
            self.parts += (f.__kwdefaults__ or {}).values()
        elif isinstance(f, MethodType):
            self.parts = [f.__func__, f.__self__]  # type: ignore[list-item]
        self.key = tuple(map(id, self.parts))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.key == other.key


@lru_cache(maxsize=64)
def _translated(same: _Same) -> Function:
    return function(same.f)


def _function(name: str, f: Callable[..., Any]) -> Function:
    own = f if isinstance(f, Function) else _translated(_Same(f))
    if not own._names:
        hint = "A `*args`, as in the wrapper of a decorator, does not count: pass a lambda that names the arguments"
        raise TypeError(f"`{name}` takes a function with a parameter, and `{own.__name__}` has none. {hint}")
    return own


def _chosen(name: str, argnums: int | Sequence[int]) -> Derivative:
    return Derivative(name, tuple(argnums) if isinstance(argnums, list | range) else argnums)  # type: ignore[arg-type]


class _Maker(Protocol):
    def __call__(self, f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Function: ...


def _derivative(name: str, meaning: str) -> _Maker:
    def derivative(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Function:
        return _function(name, f)._derived(_chosen(name, argnums))

    derivative.__name__ = derivative.__qualname__ = vars(derivative)["_derivative_name"] = name
    derivative.__doc__ = (
        f"{meaning}. `argnums` says which argument is `x`, or which tuple of them. The rest are constants."
    )
    derivative.__module__ = "nablam"
    return derivative


def _copied(leaf: Any) -> Any:
    """`copy.copy` of a tensor of PyTorch would share its items."""
    return np.asanyarray(leaf).copy() if hasattr(leaf, "__array__") and not isinstance(leaf, np.generic) else leaf


def pullback(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Callable[[Any], Any]]]:
    """`pullback(f)(x)` is `f(x)` and a function that pulls a cotangent back to `x`, as that was at this call."""
    from nablam.python.bridges import mapped

    own = _function("pullback", f)
    derivative = _chosen("vjp", argnums).of(len(own._names))
    reverse, place = own._derived(derivative), max(derivative.chosen) + 1

    def forward(*arguments: Any, **keywords: Any) -> tuple[Any, Callable[[Any], Any]]:
        kept = mapped(_copied, own._positional(arguments, keywords))
        y = own(*kept)
        specialised = reverse._specialise(reverse._bind([*kept[:place], y, *kept[place:]], {}))
        run = specialised.snapshot()
        return y, lambda cotangent: run(reverse._bind([*kept[:place], cotangent, *kept[place:]], {}), reverse)[1]

    return forward


vars(pullback)["_derivative_name"] = "pullback"


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of tensors, which PyTorch differentiates by all those of floats, to any order."""
    from nablam.python import bridges

    return bridges.to_torch(_function("to_torch", f))


def to_jax(f: Callable[..., Any], like: Any = None) -> Callable[..., Any]:
    """`f` for `jax.grad`, `jit` and `vmap`. `like` has the shapes of its result, which else take a trial run."""
    from nablam.python import bridges

    return bridges.to_jax(_function("to_jax", f), like)


diff = _derivative("diff", "`diff(f)(x)` is the derivative of `f` at the float `x`, by forward mode")
grad = _derivative("grad", "`grad(f)(x)` is the gradient of `f` at `x`, in the shape of `x`")
value_and_grad = _derivative("value_and_grad", "`value_and_grad(f)(x)` is `f(x)` and its gradient")
jvp = _derivative("jvp", "`jvp(f)(x, tangent)` is `f(x)` and its change along `tangent`")
vjp = _derivative("vjp", "`vjp(f)(x, cotangent)` is `f(x)`, and `cotangent` pulled back to `x`")
hvp = _derivative("hvp", "`hvp(f)(x, vector)` is the Hessian of `f` at `x` times `vector`")
jacobian = _derivative("jacobian", "`jacobian(f)(x)` has a row for each float of `f(x)` and a column for each of `x`")
hessian = _derivative("hessian", "`hessian(f)(x)` is the matrix of the second derivatives of `f` at `x`")
