"""The operators that networks keep their weights in: products, windows, normalisations and recurrences."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from nablam.frontends import terms
from nablam.frontends.onnx.graph import Graph, Node, Operator, Value, constant, require
from nablam.frontends.terms import call, literal
from nablam.lang.parse import syntax as s

ZERO = literal(0.0)

# ---- Products ----


def _product(g: Graph, a: Value, b: Value) -> Value:
    """As NumPy's `@`."""
    if len(b.shape) == 1:
        return g.reshaped(_product(g, a, g.reshaped(b, (*b.shape, 1))), a.shape[:-1])
    if len(a.shape) == 1:
        return g.reshaped(_product(g, g.reshaped(a, (1, *a.shape)), b), (*b.shape[:-2], b.shape[-1]))
    (m, k), (other, n) = a.shape[-2:], b.shape[-2:]
    require(k == other, f"a matrix with {k} columns is multiplied by one with {other} rows")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n)
    if prod(b.shape[:-2]) != 1:
        return g.made(shape, "Tensor.batch_matmul", g.tensor(a), g.tensor(b))
    a, b = g.reshaped(a, (prod(a.shape[:-1]), k)), g.reshaped(b, (k, n))
    return g.reshaped(g.made((a.shape[0], n), "Tensor.matmul", g.tensor(a), g.tensor(b)), shape)


def _matmul(g: Graph, node: Node) -> Value:
    node.on_floats()
    return _product(g, *node.given)


def _gemm(g: Graph, node: Node) -> Value:
    def scaled(name: str, x: Value) -> Value:
        return x if (factor := node.attributes.get(name, 1)) == 1 else g.apply("*", factor, x)

    def turned(name: str, x: Value) -> Value:
        axes = range(len(x.shape))
        return g.transposed(x, [*axes[:-2], *axes[-2:][::-1]]) if node.attributes.get(name) else x

    node.on_floats()
    a, b = turned("transA", node.given[0]), turned("transB", node.given[1])
    product, bias = scaled("alpha", _product(g, a, b)), node.input(2)
    return g.apply("+", product, scaled("beta", bias)) if bias and node.attributes.get("beta") != 0 else product


# ---- Windows ----


class _Axis(NamedTuple):
    """`after` is the padding that the node asks for. `ceil_mode` may need more."""

    size: int
    outputs: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> int:
        return (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1


def _axes(node: Node, kernel: Sequence[int]) -> list[_Axis]:
    get, rank, axes = node.attributes.get, len(kernel), []
    padding = get("auto_pad", b"NOTSET").decode(errors="replace")
    require(padding in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad = {padding} is not supported")
    for axis, (size, outputs) in enumerate(zip(node.given[0].shape[2:], node.shape[2:], strict=True)):
        stride, dilation = get("strides", [1] * rank)[axis], get("dilations", [1] * rank)[axis]
        reach = (kernel[axis] - 1) * dilation + 1
        total = max(0, (outputs - 1) * stride + reach - size)
        same = {"SAME_UPPER": (total // 2, total - total // 2), "SAME_LOWER": (total - total // 2, total // 2)}
        before, after = same.get(padding, get("pads", [0] * 2 * rank)[axis::rank])
        room = size + before + after + (stride - 1) * bool(get("ceil_mode"))
        require(reach <= room, f"a window of {reach} is larger than its axis of {size}, with the padding")
        inside = not get("ceil_mode") or (outputs - 1) * stride < size + before
        require(inside, "ceil_mode with a last window in the padding needs opset 22")
        axes.append(_Axis(size, outputs, kernel[axis], stride, dilation, before, after))
    return axes


def _windows(g: Graph, x: Value, axes: Sequence[_Axis], fill: s.Term) -> Value:
    """A view with the axes of the channels, the output, the batch and the kernel.

    With the batch last, a row of every image is one run of floats, which makes for long inner loops.
    """
    after = [axis.extent - axis.size - axis.before for axis in axes]
    x = g.transposed(x, [*range(1, len(x.shape)), 0])
    x = g.padded(x, [0, *[axis.before for axis in axes], 0], [0, *after, 0], fill)
    x = g.made(x.shape, "Tensor.packed", g.tensor(x))
    for index, axis in enumerate(axes, 1):
        shape = (*x.shape[:index], axis.outputs, *x.shape[index + 1 :], axis.kernel)
        sizes = map(literal, (index, axis.kernel, axis.stride, axis.dilation))
        x = g.made(shape, "Tensor.windows", *sizes, g.tensor(x))
    return x


def _batch_first(g: Graph, x: Value) -> Value:
    return g.transposed(x, [len(x.shape) - 1, *range(len(x.shape) - 1)])


def _by_channel(g: Graph, x: Value, like: Value, axis: int = 1) -> Value:
    require(x.shape == (like.shape[axis],), f"a vector of the shape {x.shape} does not fit {like.shape[axis]} channels")
    return g.reshaped(x, (*x.shape, *[1] * (len(like.shape) - axis - 1)))


def _correlated(g: Graph, node: Node, x: Value, filters: Value, axes: Sequence[_Axis]) -> Value:
    rank, groups, outputs = len(axes), node.attributes.get("group", 1), [axis.outputs for axis in axes]
    windows = g.transposed(_windows(g, x, axes, ZERO), [0, *range(2 + rank, 2 + 2 * rank), *range(1, 2 + rank)])
    windows = g.reshaped(windows, (groups, *filters.shape[1:], *outputs[:-1], outputs[-1] * x.shape[0]))
    grouped = g.reshaped(filters, (groups, filters.shape[0] // groups, *filters.shape[1:]))
    y = g.made((*grouped.shape[:2], *windows.shape[-rank:]), "Tensor.contract", g.tensor(grouped), g.tensor(windows))
    y = g.reshaped(y, (filters.shape[0], *outputs, x.shape[0]))
    return _batch_first(g, g.apply("+", y, _by_channel(g, bias, y, 0)) if (bias := node.input(2)) else y)


def _conv(g: Graph, node: Node) -> Value:
    (x, w, *_), groups = node.given, node.attributes.get("group", 1)
    kernel = tuple(node.attributes.get("kernel_shape", w.shape[2:]))
    fits = groups > 0 and x.shape[1] == groups * w.shape[1] and w.shape[0] % groups == 0 and kernel == w.shape[2:]
    require(fits, f"filters of the shape {w.shape} do not fit the attributes and the input of the shape {x.shape}")
    return _correlated(g, node, x, w, _axes(node, kernel))


def _conv_transpose(g: Graph, node: Node) -> Value:
    """A convolution of the input with zeros between its items, by the filters reversed."""
    (x, w, *_), get = node.given, node.attributes.get
    rank, groups = len(x.shape) - 2, get("group", 1)
    require(x.shape[1] == w.shape[0], f"filters of the shape {w.shape} do not fit the input of the shape {x.shape}")
    steps = [1, 1, *get("strides", [1] * rank)]
    places = [range(0, (n - 1) * step + 1, step) for n, step in zip(x.shape, steps, strict=True)]
    x, axes = g.scattered(x, [own.stop for own in places], places, ZERO), []
    for axis, kernel in enumerate(w.shape[2:]):
        w, dilation = g.sliced(w, axis + 2, range(kernel)[::-1]), get("dilations", [1] * rank)[axis]
        before = (kernel - 1) * dilation - get("pads", [0] * rank)[axis]
        axes.append(_Axis(x.shape[axis + 2], node.shape[axis + 2], kernel, 1, dilation, before, 0))
    w = g.transposed(g.reshaped(w, (groups, w.shape[0] // groups, *w.shape[1:])), [0, 2, 1, *range(3, 3 + rank)])
    return _correlated(g, node, x, g.reshaped(w, (groups * w.shape[1], *w.shape[2:])), axes)


def _pooled(g: Graph, node: Node, fill: float, reducer: str) -> tuple[Value, list[_Axis]]:
    node.on_floats()
    axes = _axes(node, node.attributes["kernel_shape"])
    windows = _windows(g, node.given[0], axes, literal(fill))
    y = g.made(windows.shape[: -len(axes)], "Tensor.over", literal(len(axes)), s.Name(reducer), g.tensor(windows))
    return _batch_first(g, y), axes


def _average_pool(g: Graph, node: Node) -> Value:
    def counts(axis: _Axis) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
        at = np.add.outer(np.arange(axis.outputs) * axis.stride, np.arange(axis.kernel) * axis.dilation) - axis.before
        low, high = (-axis.before, axis.after) if node.attributes.get("count_include_pad") else (0, 0)
        doubtful = node.attributes.get("count_include_pad") and axis.dilation > 1 and at.max() >= axis.size + high
        require(not doubtful, "count_include_pad is not supported for a dilated window that ceil_mode lets overhang")
        return np.sum((low <= at) & (at < axis.size + high), axis=1, dtype=float)  # type: ignore[no-any-return]

    total, axes = _pooled(g, node, 0.0, "sum_over")
    count = reduce(np.multiply.outer, map(counts, axes))
    return g.apply("/", total, constant(count.max() if count.min() == count.max() else count))


# ---- Normalisations ----


def _normalised(g: Graph, node: Node, x: Value, axes: Sequence[int], centred: bool = True) -> Value:
    x = g.kept(x)
    x = g.kept(g.apply("-", x, g.mean(x, axes))) if centred else x
    spread = g.apply("sqrt", g.apply("+", g.mean(g.map(lambda a: call("*", a, a), x), axes), _epsilon(node)))
    return g.apply("/", x, spread)


def _epsilon(node: Node) -> float:
    return float(node.attributes.get("epsilon", np.float32(1e-5)))


def _affine(g: Graph, x: Value, scale: Value, bias: Value | None = None) -> Value:
    return g.apply("+", g.apply("*", x, scale), bias) if bias else g.apply("*", x, scale)


def _layer_norm(centred: bool, g: Graph, node: Node) -> Value:
    x, *weights = node.given
    return _affine(g, _normalised(g, node, x, range(node.axis(-1), len(x.shape)), centred), *weights)


def _group_norm(g: Graph, node: Node) -> Value:
    """An instance's has a group for each channel."""
    x, *weights = node.given
    groups = node.attributes.get("num_groups", x.shape[1])
    y = _normalised(g, node, g.reshaped(x, (x.shape[0], groups, prod(x.shape[1:]) // groups)), [2])
    return _affine(g, g.reshaped(y, x.shape), *[_by_channel(g, own, x) for own in weights])


def _batch_norm(g: Graph, node: Node) -> Value:
    x = node.given[0]
    scale, bias, mean, variance = [_by_channel(g, own, x) for own in node.given[1:]]
    factor = g.apply("/", scale, g.apply("sqrt", g.apply("+", variance, _epsilon(node))))
    return _affine(g, g.apply("-", x, mean), factor, bias)


# ---- Recurrences ----


def _recurrent(cell: str, usual: Sequence[bytes], g: Graph, node: Node) -> list[Value]:
    """What the inputs add to the gates is one product for all the steps."""
    get, (x, w, r) = node.attributes.get, node.given[:3]
    direction, swapped = get("direction", b"forward"), get("layout", 0)
    x = g.kept(g.transposed(x, [1, 0, 2]) if swapped else x)
    (steps, batch, _), (directions, gates, size) = x.shape, r.shape
    activations = get("activations", [*usual] * directions)
    plain = activations == [*usual] * directions
    require(plain or (cell == "rnn_cell" and {*activations} == {b"Relu"}), "these activations are not supported")
    require({*node.static(4, "sequence_lens", [steps])} == {steps}, "sequences of different lengths are not supported")
    require(not node.input(7), "peepholes are not supported")
    option = literal(bool(get("linear_before_reset"))) if cell == "gru_cell" else s.Name("tanh" if plain else "relu")
    bias = node.input(3) or constant(np.zeros((directions, 2 * gates)))
    first = [node.input(index) or constant(np.zeros((directions, batch, size))) for index in (5, 6)]
    first = [g.transposed(own, [1, 0, 2]) if swapped and node.input(5 + k) else own for k, own in enumerate(first)]
    runs, (w, r, bias, *first) = [], map(g.kept, (w, r, bias, *first))
    for index in range(directions):
        own = g.picked(bias, 0, index)
        inputs = g.apply(
            "+", _product(g, x, g.transposed(g.picked(w, 0, index), [1, 0])), g.sliced(own, 0, range(gates))
        )
        weights = g.tensor(g.picked(r, 0, index)), g.tensor(g.sliced(own, 0, range(gates, 2 * gates)))
        states, backward = (
            [g.tensor(g.picked(state, 0, index)) for state in first],
            index == 1 or direction == b"reverse",
        )
        names = [g.fresh(stem) for stem in ("outputs", "hidden", "cell")]
        run = call("recurrence", call(cell, option), literal(backward), *weights, g.tensor(inputs), *states)
        g.statements.append(terms.located(terms.let(terms.pack(names), run), g.span))
        runs.append(names)
    shapes = [(steps, directions, batch, size), *[(directions, batch, size)] * 2]
    parts = [s.Array(own) for own in zip(*runs, strict=True)][: len(node.shapes)]
    outputs = [g.made(shapes[k], "Tensor.stack", literal(int(k == 0)), own) for k, own in enumerate(parts)]
    return [g.transposed(y, [1, 0, 2] if k else [2, 0, 1, 3]) if swapped else y for k, y in enumerate(outputs)]


def _recurrence(cell: str, usual: Sequence[bytes], more: str, outputs: int) -> Operator:
    attributes = f"activations direction hidden_size layout {more}"
    return Operator(partial(_recurrent, cell, usual), attributes, outputs=outputs)


def _spatial(node: Node) -> range:
    return range(2, len(node.shape))


_WINDOW = "auto_pad dilations kernel_shape pads strides"

LAYERS: Mapping[str, Operator] = {
    "Gemm": Operator(_gemm, "alpha beta transA transB"),
    "MatMul": Operator(_matmul),
    "Conv": Operator(_conv, f"{_WINDOW} group"),
    "ConvTranspose": Operator(
        _conv_transpose, "auto_pad=NOTSET dilations kernel_shape pads strides group output_padding"
    ),
    "MaxPool": Operator(lambda g, n: _pooled(g, n, -np.inf, "first_largest")[0], f"{_WINDOW} ceil_mode storage_order"),
    "AveragePool": Operator(_average_pool, f"{_WINDOW} ceil_mode count_include_pad"),
    "GlobalAveragePool": Operator(lambda g, node: g.mean(node.given[0], _spatial(node))),
    "GlobalMaxPool": Operator(lambda g, node: g.reduced(node.given[0], _spatial(node), s.Name("first_largest"))),
    "BatchNormalization": Operator(_batch_norm, "epsilon momentum spatial=1 training_mode=0", held=(3, 4)),
    "LayerNormalization": Operator(partial(_layer_norm, True), "axis epsilon stash_type"),
    "RMSNormalization": Operator(partial(_layer_norm, False), "axis epsilon stash_type"),
    "InstanceNormalization": Operator(_group_norm, "epsilon"),
    "GroupNormalization": Operator(_group_norm, "epsilon num_groups stash_type"),
    "RNN": _recurrence("rnn_cell", [b"Tanh"], "", 2),
    "GRU": _recurrence("gru_cell", [b"Sigmoid", b"Tanh"], "linear_before_reset", 2),
    "LSTM": _recurrence("lstm_cell", [b"Sigmoid", b"Tanh", b"Tanh"], "input_forget=0", 3),
}
