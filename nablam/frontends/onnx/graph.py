"""The values of a graph, each with a static shape, and the operations on them that operators are written with."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends import terms
from nablam.frontends.terms import call, ints, literal, option
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.parse import syntax as s

Shape = tuple[int, ...]
Array = np.ndarray[Any, Any]


class Value(NamedTuple):
    """The term is a tensor, or a `delayed` one that may be used once. `stored` is what the file says it holds.

    A value with no term is a constant. With an `order`, its axis k is the term's axis `order[k]`: items stay where
    they are for as long as nothing needs them elsewhere.
    """

    shape: Shape
    term: s.Term | None = None
    delayed: bool = False
    stored: Array | None = None
    order: tuple[int, ...] = ()


def constant(array: Any) -> Value:
    return Value(np.shape(array), stored=np.asarray(array))


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def inverse(order: Sequence[int]) -> list[int]:
    return [[*order].index(axis) for axis in range(len(order))]


def scalar(item: Any) -> s.Term:
    return literal(bool(item) if item.dtype == bool else int(item) if item.dtype.kind in "iu" else float(item))


class Node(NamedTuple):
    """An optional input that is left out is None. `shapes` are those of the outputs, and `kinds` NumPy's letters for
    the types of the inputs and then of the first output."""

    inputs: Sequence[Value | None]
    shapes: Sequence[Shape]
    kinds: str
    attributes: Mapping[str, Any]
    opset: int

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    @property
    def given(self) -> list[Value]:
        return [value for value in self.inputs if value]

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def static(self, index: int, name: str, default: Any = None) -> Any:
        """What is an attribute in early opsets, and in later ones an input that must be known."""
        if not (value := self.input(index)):
            return self.attributes.get(name, default)
        if value.stored is None:
            raise ValueError(f"its input `{name}` is not static")
        return value.stored.tolist()

    def on_floats(self) -> None:
        require(self.kinds[0] == "f", "it is supported only for floats")

    def axis(self, default: int, name: str = "axis") -> int:
        axis, rank = self.attributes.get(name, default), len(self.given[0].shape)
        require(-rank <= axis < rank, f"there is no axis {axis}")
        return int(axis % rank)


class Graph:
    """The body of `forward`. `span` is that of the node that is being written."""

    def __init__(self) -> None:
        self.fresh = terms.Variables().fresh
        self.statements: list[s.Statement] = []
        self.span = NOWHERE

    def let(self, term: s.Term, stem: str = "") -> s.Term:
        name = self.fresh(stem)
        self.statements.append(terms.located(terms.let(name, term), self.span))
        return name

    def made(self, shape: Sequence[int], function: str, *arguments: s.Term) -> Value:
        return Value(tuple(shape), self.let(call(function, *arguments)))

    def tensor(self, x: Value) -> s.Term:
        if x.order:
            targets, whole = ints(inverse(x.order)), self.tensor(self.transposed(x, inverse(x.order)))
            return self.let(call("Tensor.arrange", literal(len(x.order)), targets, whole))
        if x.term:
            return self.let(call("Tensor.store", x.term)) if x.delayed else x.term
        assert x.stored is not None
        items = x.stored.ravel()
        if items.size and items.tobytes() == items[:1].tobytes() * items.size:
            return self.let(call("Tensor.make", ints(x.shape), scalar(items[0])))
        return self.let(call("Tensor.of_flat", ints(x.shape), s.Array(tuple(map(scalar, items)))))

    def kept(self, x: Value, stem: str = "") -> Value:
        """It may be used more than once."""
        return (
            x._replace(term=self.let(call("Tensor.store", x.term), stem), delayed=False) if x.term and x.delayed else x
        )

    def delayed(self, x: Value) -> s.Term:
        return x.term if x.term and x.delayed and not x.order else call("Tensor.delay", self.tensor(x))

    def map(self, each: Callable[..., s.Term], *operands: Value) -> Value:
        """A constant of one item goes into the function. What is broadcast is stored, or it would be computed anew."""
        shape = np.broadcast_shapes(*[x.shape for x in operands])
        order, *different = {x.order if x.shape == shape else () for x in operands if x.term or x.shape} or {()}
        if order and not different:
            inner = [self.transposed(x, inverse(order)) if x.order else x for x in operands]
            return self.transposed(self.map(each, *inner), order)
        varying = [x.shape for x in operands if x.term or prod(x.shape) != 1]
        items, read = list[s.Term](), []
        for x in operands:
            if x.stored is not None and x.shape not in varying and np.broadcast_shapes(*varying) == shape and varying:
                items.append(scalar(x.stored.ravel()[0]))
            else:
                items.append(name := self.fresh("x"))
                read.append((name, self.delayed(x if x.shape == shape else self.kept(x))))
        *others, (pattern, term) = read
        last: s.Term = pattern
        for name, other in others[:0:-1]:
            last, term = s.Tuple((name, last)), call("Tensor.zip", other, term)
        function = terms.fun([*[name for name, _ in others[:1]], last], each(*items))
        whole = call("Tensor.map2", function, others[0][1], term) if others else call("Tensor.map", function, term)
        return Value(shape, terms.located(whole, self.span), delayed=True)

    def apply(self, function: str, *operands: Value | float) -> Value:
        values = [x if isinstance(x, Value) else constant(float(x)) for x in operands]
        return self.map(lambda *items: call(function, *items), *values)

    def fold(self, function: str, values: Sequence[Value]) -> Value:
        return reduce(lambda a, b: self.apply(function, a, b), values)

    def reshaped(self, x: Value, shape: Sequence[int]) -> Value:
        require(prod(shape) == prod(x.shape), f"the shape {x.shape} is not {tuple(shape)}")
        if not x.term and x.stored is not None:
            return constant(x.stored.reshape(shape))
        return x if x.shape == tuple(shape) else self.made(shape, "Tensor.reshape", ints(shape), self.tensor(x))

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        """Axis k of the result is axis `order[k]`."""
        require(sorted(order) == [*range(len(x.shape))], f"perm = {order} is no order of the axes")
        if not x.term and x.stored is not None:
            return constant(x.stored.transpose(order))
        whole = tuple([x.order[axis] for axis in order] if x.order else order)
        shape = tuple([x.shape[axis] for axis in order])
        return Value(shape, x.term, x.delayed, order=whole if [*whole] != sorted(whole) else ())

    def stretched(self, x: Value, shape: Shape) -> Value:
        require(np.broadcast_shapes(x.shape, shape) == shape, f"the shape {x.shape} does not broadcast to {shape}")
        return x if x.shape == shape else self.made(shape, "Tensor.stretch", ints(shape), self.tensor(x))

    def sliced(self, x: Value, axis: int, indices: range) -> Value:
        if indices == range(x.shape[axis]):
            return x
        indices = indices or range(0)
        stop = option(literal(indices.stop) if indices.stop >= 0 else None)
        shape, bounds = (*x.shape[:axis], len(indices), *x.shape[axis + 1 :]), (option(literal(indices.start)), stop)
        return self.made(shape, "Tensor.slice", literal(axis), *bounds, literal(indices.step), self.tensor(x))

    def picked(self, x: Value, axis: int, index: int) -> Value:
        shape = (*x.shape[:axis], *x.shape[axis + 1 :])
        return self.made(shape, "Tensor.pick", literal(axis), literal(index), self.tensor(x))

    def gathered(self, x: Value, axis: int, indices: Value) -> Value:
        others, rank = [own for own in range(len(x.shape)) if own != axis], len(indices.shape)
        shape = (*indices.shape, *[x.shape[own] for own in others])
        taken = self.made(shape, "gathered", self.tensor(indices), self.tensor(self.transposed(x, [axis, *others])))
        return self.transposed(taken, [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(shape))])

    def scattered(self, x: Value, shape: Sequence[int], places: Sequence[range], fill: s.Term) -> Value:
        """A new tensor that has x at these places of each axis."""
        if tuple(shape) == x.shape:
            return x
        view = whole = self.made(shape, "Tensor.make", ints(shape), fill)
        for axis, indices in enumerate(places):
            view = self.sliced(view, axis, indices)
        self.statements.append(terms.located(call("Tensor.assign", self.tensor(view), self.delayed(x)), self.span))
        return whole

    def padded(self, x: Value, before: Sequence[int], after: Sequence[int], fill: s.Term) -> Value:
        """A negative width crops."""
        shape = [low + n + high for low, n, high in zip(before, x.shape, after, strict=True)]
        for axis, (low, high) in enumerate(zip(before, after, strict=True)):
            x = self.sliced(x, axis, range(max(-low, 0), x.shape[axis] - max(-high, 0)))
        places = [range(max(low, 0), max(low, 0) + n) for low, n in zip(before, x.shape, strict=True)]
        return self.scattered(x, shape, places, fill)

    def reduced(self, x: Value, axes: Sequence[int], reducer: s.Term, keep: bool = True) -> Value:
        kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        for axis in sorted(axes, reverse=True):
            x = self.made(
                (*x.shape[:axis], *x.shape[axis + 1 :]), "Tensor.along", literal(axis), reducer, self.delayed(x)
            )
        return self.reshaped(x, kept) if keep else x

    def mean(self, x: Value, axes: Sequence[int]) -> Value:
        return self.apply("/", self.reduced(x, axes, s.Name("sum_over")), prod(x.shape[axis] for axis in axes))


class Operator(NamedTuple):
    """`held` are the inputs that are never weights."""

    write: Callable[[Graph, Node], Value | Sequence[Value]]
    attributes: str = ""
    held: tuple[int, ...] = ()
    outputs: int = 1
