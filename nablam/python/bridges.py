"""A function as an operation of PyTorch or JAX. Its backward pass is `vjp` of it, wrapped in the same way, so that
derivatives of any order work."""

# mypy: ignore-errors
# Neither library need be installed.

import importlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nablam.frontends.derivatives import Derivative
from nablam.frontends.subset.forms import form_of, made
from nablam.lang.diagnostics import Error
from nablam.lang.types import FLOAT
from nablam.python.calling import Function
from nablam.python.values import Variant


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as missing:
        raise ImportError(f"`to_{name}` needs the extra `{name}`: pip install 'nablam[{name}]'") from missing


def mapped(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with `change` of each leaf, and of what `others` have in its place. An array may stand for a list."""
    if isinstance(tree, Variant):
        return Variant(tree.name, *mapped(change, tree.fields, *[other.fields for other in others]))
    if isinstance(tree, list):
        return [mapped(change, *parts) for parts in zip(tree, *others, strict=True)]
    if not (found := form_of(tree)):
        return change(tree, *others)
    (maker, keys), own = found
    rest = [[other[key] for key in keys] if isinstance(other, dict) else form_of(other)[1] for other in others]
    items = [mapped(change, *parts) for parts in zip(own, *rest, strict=True)]
    return type(tree)(zip(keys, items, strict=True)) if maker is dict else made(maker, keys, items)


def _leaves(chosen: Callable[[Any], bool], tree: Any, other: Any = None) -> list[Any]:
    """The leaves that are chosen, or what `other` has in their places."""
    found = []
    mapped(lambda leaf, own: found.append(own) if chosen(leaf) else None, tree, tree if other is None else other)
    return found


class _Slot:
    """The place of an array of floats in a value."""


def _is_slot(leaf: Any) -> bool:
    return isinstance(leaf, _Slot)


def _filled(skeleton: Any, leaves: Sequence[Any]) -> Any:
    rest: Iterator[Any] = iter(leaves)
    return mapped(lambda leaf: next(rest) if _is_slot(leaf) else leaf, skeleton)


def _hollow(chosen: Callable[[Any], bool], tree: Any) -> tuple[Any, list[Any]]:
    return mapped(lambda leaf: _Slot() if chosen(leaf) else leaf, tree), _leaves(chosen, tree)


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f")


def _backward(
    f: Function, wrap: Callable[..., Any], varies: Callable[[Any], bool], arguments: Any, dy: Any
) -> list[Any]:
    """The slope for each leaf of the arguments that `varies`. `wrap(g, like)` gives g as an operation."""
    derivative = Derivative("vjp", tuple([index for index, own in enumerate(arguments) if _leaves(varies, own)]))
    chosen, place = tuple([arguments[index] for index in derivative.chosen]), max(derivative.chosen) + 1
    _, slopes = wrap(f._derived(derivative), (dy, chosen))(*arguments[:place], dy, *arguments[place:])
    return _leaves(varies, chosen, slopes)


def to_torch(f: Function) -> Callable[..., Any]:
    torch = _library("torch")

    def is_float(leaf):
        return isinstance(leaf, torch.Tensor) and leaf.is_floating_point()

    def as_numpy(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        return (leaf.double() if is_float(leaf) else leaf).numpy(force=True)

    class Nablam(torch.autograd.Function):
        """`result` gets the skeleton of the result, since only tensors can be returned."""

        @staticmethod
        def forward(context, g, skeleton, result, *tensors):
            shape, floats = _hollow(_is_float, g(*mapped(as_numpy, _filled(skeleton, tensors))))
            result.append(shape)
            context.save_for_backward(*tensors)
            context.call = g, skeleton, shape
            dtype = max([tensor.dtype for tensor in tensors], key=lambda own: own.itemsize, default=torch.float64)
            return tuple(
                [torch.as_tensor(x, dtype=dtype, device=tensors[0].device if tensors else None) for x in floats]
            )

        @staticmethod
        def backward(context, *cotangents):
            g, skeleton, shape = context.call
            arguments = _filled(skeleton, context.saved_tensors)
            slopes = _backward(g, lambda h, _: partial(call, h), is_float, arguments, _filled(shape, cotangents))
            return None, None, None, *slopes

    def frozen(leaf):
        """The backward pass reads the constants again, and by then the caller may have written to them."""
        return as_numpy(leaf).copy() if isinstance(leaf, torch.Tensor | np.ndarray) else leaf

    def call(g, *arguments):
        (skeleton, tensors), result = _hollow(is_float, arguments), []
        skeleton = mapped(frozen, skeleton)
        floats = Nablam.apply(g, skeleton, result, *tensors)
        return mapped(lambda x: torch.as_tensor(x) if isinstance(x, np.ndarray) else x, _filled(result[0], floats))

    return lambda *arguments, **keywords: call(f, *f._positional(arguments, keywords))


def _stand_in(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """For an array that has no value yet. A square matrix of floats is positive definite, so that it can be solved."""
    square = dtype is float and len(shape) > 1 and shape[-1] == shape[-2]
    return np.ones(shape, dtype) + np.eye(shape[-1]) if square else np.ones(shape, dtype)


def to_jax(f: Function, like: Any = None) -> Callable[..., Any]:
    jax = _library("jax")

    def is_array(leaf):
        return isinstance(leaf, jax.Array | np.ndarray | jax.ShapeDtypeStruct)

    def is_float(leaf):
        return is_array(leaf) and jax.numpy.issubdtype(leaf.dtype, jax.numpy.floating)

    def is_number(leaf):
        return is_array(leaf) or isinstance(leaf, int | float)

    def as_numpy(leaf):
        if isinstance(leaf, jax.core.Tracer):
            known = leaf.to_concrete_value() if hasattr(leaf, "to_concrete_value") else None  # Older ones lack it.
            leaf = _stand_in(leaf.shape, float if is_float(leaf) else leaf.dtype) if known is None else known
        return np.asarray(leaf, float if is_float(leaf) else None)

    def trial(g, arguments):
        if g._specialise(arguments).types[-1] == FLOAT:
            return 0.0
        try:
            return g(*arguments)
        except Error as error:
            error.add_note("This was the trial run that finds the shapes of the result. Pass `like` to have none.")
            raise

    def call(g, like, *arguments):
        skeleton, arrays = _hollow(is_array, arguments)
        if like is None:
            like = trial(g, _filled(skeleton, [*map(as_numpy, arrays)]))
        shape, results = _hollow(is_number, like)
        dtypes = [jax.dtypes.canonicalize_dtype(getattr(x, "dtype", type(x))) for x in results]
        structs = [
            jax.ShapeDtypeStruct(getattr(x, "shape", ()), dtype) for x, dtype in zip(results, dtypes, strict=True)
        ]

        def on_host(*arrays):
            found = _leaves(_is_slot, shape, g(*_filled(skeleton, [*map(as_numpy, arrays)])))
            return [np.asarray(x, dtype) for x, dtype in zip(found, dtypes, strict=True)]

        @jax.custom_vjp
        def operation(*arrays):
            return jax.pure_callback(on_host, structs, *arrays, vmap_method="sequential")

        def backward(arrays, cotangents):
            # JAX may hand back a Python float for a scalar, which `call` would take for a constant.
            arrays = [*map(jax.numpy.asarray, arrays)]
            dy = [
                c if is_float(own) else np.zeros(own.shape, own.dtype)
                for c, own in zip(cotangents, structs, strict=True)
            ]
            wrap = lambda h, like: partial(call, h, like)  # noqa: E731
            slopes = iter(_backward(g, wrap, is_float, _filled(skeleton, arrays), _filled(shape, dy)))
            return tuple([next(slopes) if is_float(array) else None for array in arrays])

        operation.defvjp(lambda *arrays: (operation(*arrays), arrays), backward)
        return _filled(shape, operation(*[x.copy() if isinstance(x, np.ndarray) else x for x in arrays]))

    return lambda *arguments, **keywords: call(f, like, *f._positional(arguments, keywords))
