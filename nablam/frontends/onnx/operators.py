"""The operators that work item by item, that reduce, and that only move items."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate
from math import prod

import numpy as np

from nablam.frontends.onnx.graph import Array, Graph, Node, Operator, Value, constant, require, scalar
from nablam.frontends.terms import call, literal
from nablam.lang.parse import syntax as s

SUM = s.Name("sum_over")


def _each(function: str, floats: bool = True, **defaults: float) -> Operator:
    """The attributes are the function's first arguments."""

    def write(g: Graph, node: Node) -> Value:
        if floats:
            node.on_floats()
        return g.apply(function, *[node.attributes.get(*pair) for pair in defaults.items()], *node.given)

    return Operator(write, " ".join(defaults))


def _folding(function: str) -> Operator:
    return Operator(lambda g, node: g.fold(function, node.given))


def _converted(source: str, target: str, x: s.Term) -> s.Term:
    """Each type is NumPy's letter for it."""
    if source == target:
        return x
    if "b" in (source, target):
        one = literal(1.0 if target == "f" else 1)
        return s.If(x, one, literal(0)) if source == "b" else call("<>", x, literal(0))
    return call("float" if target == "f" else "truncate", x)


def _cast(g: Graph, node: Node) -> Value:
    x = node.given[0]
    return x if node.kinds[0] == node.kinds[-1] else g.map(partial(_converted, node.kinds[0], node.kinds[-1]), x)


def _power(g: Graph, node: Node) -> Value:
    node.on_floats()
    x, exponent = node.given
    if exponent.stored is not None and not exponent.term and exponent.shape == () and exponent.stored == 2:
        return g.map(lambda a: call("*", a, a), x)
    return g.map(lambda a, b: call("**", a, _converted(node.kinds[1], "f", b)), x, exponent)


def _clip(g: Graph, node: Node) -> Value:
    x = node.given[0]
    for index, name, function in [(1, "min", "max"), (2, "max", "min")]:
        if (bound := node.input(index) or node.attributes.get(name)) is not None:
            x = g.apply(function, x, bound)
    return x


def _gelu(g: Graph, node: Node) -> Value:
    return g.apply("tanh_gelu" if node.attributes.get("approximate") == b"tanh" else "gelu", *node.given)


def _dropout(g: Graph, node: Node) -> Value:
    require(not node.static(2, "training_mode"), "training_mode is not supported")
    return node.given[0]


def _softmax(function: str, g: Graph, node: Node) -> Value:
    """Before opset 13, all the axes from `axis` on count as one."""
    x, axis = node.given[0], node.axis(-1 if node.opset >= 13 else 1)
    x = x if node.opset >= 13 else g.reshaped(x, (*x.shape[:axis], prod(x.shape[axis:])))
    return g.reshaped(g.made(x.shape, "Tensor.map_lines", literal(axis), s.Name(function), g.delayed(x)), node.shape)


def _reduction(reducer: s.Term, after: Callable[[Graph, Value, int], Value] = lambda g, x, count: x) -> Operator:
    def write(g: Graph, node: Node) -> Value:
        node.on_floats()
        x, chosen = node.given[0], node.static(1, "axes")
        axes = [
            axis % len(x.shape)
            for axis in chosen or range(0 if node.attributes.get("noop_with_empty_axes") else len(x.shape))
        ]
        return g.reshaped(
            after(g, g.reduced(x, axes, reducer, keep=False), prod(x.shape[axis] for axis in axes)), node.shape
        )

    return Operator(write, "axes keepdims noop_with_empty_axes")


def _reshape(g: Graph, node: Node) -> Value:
    """Whatever else it takes has gone into the inferred shape."""
    return g.reshaped(node.given[0], node.shape)


def _tile(g: Graph, node: Node) -> Value:
    x = node.given[0]
    spread = tuple([n for pair in zip(node.static(1, "repeats"), x.shape, strict=True) for n in pair])
    return g.reshaped(g.stretched(g.reshaped(x, [n for own in x.shape for n in (1, own)]), spread), node.shape)


def _split(g: Graph, node: Node) -> list[Value]:
    x, axis = g.kept(node.given[0]), node.axis(0)
    ends = [0, *accumulate(shape[axis] for shape in node.shapes)]
    return [g.sliced(x, axis, range(start, stop)) for start, stop in zip(ends, ends[1:], strict=False)]  # noqa: RUF007


def _slice(g: Graph, node: Node) -> Value:
    x, starts = node.given[0], node.static(1, "starts")
    axes, steps = node.static(3, "axes", range(len(starts))), node.static(4, "steps", [1] * len(starts))
    for axis, *bounds in zip(axes, starts, node.static(2, "ends"), steps, strict=True):
        x = g.sliced(x, axis % len(x.shape), range(x.shape[axis])[slice(*bounds)])
    return x


def _gather(g: Graph, node: Node) -> Value:
    (x, indices), axis = node.given, node.axis(0)
    if indices.stored is not None and indices.shape == ():
        return g.picked(x, axis, int(indices.stored))
    return g.gathered(x, axis, indices)


def _pad(g: Graph, node: Node) -> Value:
    x, pads = node.given[0], node.static(1, "pads")
    mode = node.attributes.get("mode", b"constant").decode(errors="replace")
    axes = [axis % len(x.shape) for axis in node.static(3, "axes", range(len(x.shape)))]
    before, after = [
        [dict(zip(axes, half, strict=False)).get(axis, 0) for axis in range(len(x.shape))]
        for half in (pads, pads[len(axes) :])
    ]
    if mode == "constant":
        fill: Array = np.ravel(node.static(2, "value", 0)).astype({"f": float, "i": int, "b": bool}[node.kinds[0]])
        return g.padded(x, before, after, scalar(fill[0]))
    require(mode in ("reflect", "edge", "wrap") and min(pads) >= 0, f"mode = {mode} is not supported with these pads")
    for axis, widths in enumerate(zip(before, after, strict=True)):
        x = g.gathered(x, axis, constant(np.pad(np.arange(x.shape[axis]), widths, mode))) if any(widths) else x
    return x


def _triangle(g: Graph, node: Node) -> Value:
    x, k, upper = node.given[0], node.static(1, "k", 0), node.attributes.get("upper", 1)
    kept = np.tri(*x.shape[-2:], k - 1 if upper else k, dtype=bool) ^ bool(upper)  # type: ignore[call-overload]
    return g.map(lambda test, a: s.If(test, a, literal(False if node.kinds[0] == "b" else 0)), constant(kept), x)


def _resize(g: Graph, node: Node) -> Value:
    """Along each axis an item is that nearest to a place in the input, or a mix of the two around it."""
    x, get = node.given[0], node.attributes.get
    mode, rule = get("mode", b"nearest").decode(), get("coordinate_transformation_mode", b"half_pixel").decode()
    require(node.opset > 10 and mode in ("nearest", "linear"), f"mode = {mode} is not supported")
    scales = node.static(2, "scales") or [m / n for m, n in zip(node.shape, x.shape, strict=True)]
    for axis, (n, m, scale) in enumerate(zip(x.shape, node.shape, scales, strict=True)):
        centred = (np.arange(m) + 0.5) / scale - 0.5
        rules = {"half_pixel": centred, "pytorch_half_pixel": centred * (m > 1), "asymmetric": np.arange(m) / scale}
        rules["align_corners"] = np.arange(m) * (n - 1) / max(m - 1, 1)
        require(rule in rules, f"coordinate_transformation_mode = {rule} is not supported")
        at = np.clip(rules[rule], 0, n - 1)
        ways = {b"floor": np.floor(at), b"ceil": np.ceil(at), b"round_prefer_ceil": np.floor(at + 0.5)}
        low = np.floor(at) if mode == "linear" else ways.get(get("nearest_mode", b""), np.ceil(at - 0.5))
        if scale != 1:
            x, share = g.kept(x), constant((at - low).reshape(-1, *[1] * (len(x.shape) - 1 - axis)))
            ends = [
                g.gathered(x, axis, constant(own.astype(np.int64)))
                for own in [low, np.ceil(at)][: 1 + (mode == "linear")]
            ]
            x = g.apply("between", *ends, share) if mode == "linear" else ends[0]
    return x


_SAME_NAME = (
    "Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Softplus", "Tanh", "Erf", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Asin",
    "Acos", "Atan", "Floor", "Ceil",
)  # fmt: skip
_FOLDED = {
    "Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Sum": "+", "Max": "max", "Min": "min", "And": "&&", "Or": "||",
    "Equal": "=", "Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">=",
}  # fmt: skip

OPERATORS: Mapping[str, Operator] = {
    **{name: _each(name.lower()) for name in _SAME_NAME},
    **{name: _folding(function) for name, function in _FOLDED.items()},
    "Abs": _each("abs", False),
    "Neg": _each("~-", False),
    "Not": _each("not", False),
    "IsNaN": _each("Float.is_nan"),
    "Reciprocal": Operator(lambda g, node: g.apply("/", 1.0, *node.given)),
    "Pow": Operator(_power),
    "Where": Operator(lambda g, node: g.map(lambda *items: s.If(*items), *node.given)),
    "Clip": Operator(_clip, "min max", held=(1, 2)),
    "Cast": Operator(_cast, "to saturate round_mode"),
    "CastLike": Operator(_cast, "saturate round_mode", held=(1,)),
    "LeakyRelu": _each("leaky_relu", alpha=0.01),
    "PRelu": Operator(lambda g, node: g.apply("leaky_relu", *node.given[::-1])),
    "Elu": _each("elu", alpha=1.0),
    "Gelu": Operator(_gelu, "approximate"),
    "Softmax": Operator(partial(_softmax, "softmax"), "axis"),
    "LogSoftmax": Operator(partial(_softmax, "log_softmax"), "axis"),
    "ReduceSum": _reduction(SUM),
    "ReduceMean": _reduction(SUM, lambda g, x, count: g.apply("/", x, count)),
    "ReduceProd": _reduction(call("Tensor.folding", s.Name("*"), literal(1.0))),
    "ReduceMax": _reduction(call("Tensor.folding", s.Name("max"), literal(-np.inf))),
    "ReduceMin": _reduction(call("Tensor.folding", s.Name("min"), literal(np.inf))),
    "ReduceLogSumExp": _reduction(s.Name("logsumexp_over")),
    "Dropout": Operator(_dropout, "ratio seed", held=(1,)),
    "Identity": Operator(_reshape),
    "Reshape": Operator(_reshape, "allowzero"),
    "Flatten": Operator(_reshape, "axis"),
    "Squeeze": Operator(_reshape, "axes"),
    "Unsqueeze": Operator(_reshape, "axes"),
    "Transpose": Operator(
        lambda g, n: g.transposed(n.given[0], n.attributes.get("perm", range(len(n.shape))[::-1])), "perm"
    ),
    "Expand": Operator(lambda g, node: g.stretched(node.given[0], node.shape)),
    "Tile": Operator(_tile),
    "Concat": Operator(
        lambda g, n: g.made(n.shape, "Tensor.concatenate", literal(n.axis(1)), s.Array(tuple(map(g.tensor, n.given)))),
        "axis",
    ),
    "Split": Operator(_split, "axis split num_outputs", outputs=2**31),
    "Slice": Operator(_slice, "axes starts ends"),
    "Gather": Operator(_gather, "axis"),
    "Pad": Operator(_pad, "mode pads value", held=(2,)),
    "Trilu": Operator(_triangle, "upper"),
    "Resize": Operator(
        _resize,
        "mode coordinate_transformation_mode nearest_mode cubic_coeff_a antialias=0 exclude_outside=0 "
        "extrapolation_value keep_aspect_ratio_policy=stretch",
        held=(1, 2),
    ),
}
