"""An ONNX model as Nablam text and weights. Each node becomes a `let` that calls the operators of `onnx.nab`.

    Relu(Gemm(x, w, b))    becomes    let gemm = Array.map2 (+) (products 1 m k n x w) (strided … b) in
                                      let y = Array.map relu gemm in

The package `onnx` checks the file and infers the shapes. A place that it leaves unchecked is checked here.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends.text import excerpt, plain_name, reserved
from nablam.lang.literals import quote
from nablam.lang.names import Names

try:
    import onnx
except ModuleNotFoundError as missing:
    raise ImportError("reading ONNX needs the extra `onnx`: pip install 'nablam[onnx]'") from missing

OPERATORS_FILE = Path(__file__).with_name("onnx.nab")
OPSETS = range(7, 30)  # Before 7, broadcasting has another meaning.
FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
Shape = tuple[int, ...]


class Tensor(NamedTuple):
    text: str
    shape: Shape


class Node(NamedTuple):
    """`shape` is that of the output. An optional input that is left out is not in `inputs`."""

    inputs: Sequence[Tensor]
    shape: Shape
    attributes: Mapping[str, Any]
    opset: int


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _ints(numbers: Sequence[int]) -> str:
    return f"[|{'; '.join(map(str, numbers))}|]"


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _broadcast(x: Tensor, shape: Shape) -> str:
    own = (1,) * (len(shape) - len(x.shape)) + x.shape
    fits = len(own) == len(shape) and all(size in (1, wanted) for size, wanted in zip(own, shape, strict=True))
    _require(fits, f"the shape {x.shape} does not broadcast to {shape}")
    strides = [stride * (size > 1) for size, stride in zip(own, _strides(own), strict=True)]
    return x.text if own == shape else f"(strided {_ints(shape)} {_ints(strides)} {x.text})"


def _transposed(x: Tensor, axes: Sequence[int]) -> Tensor:
    shape, strides = tuple([x.shape[axis] for axis in axes]), [_strides(x.shape)[axis] for axis in axes]
    return Tensor(f"(strided {_ints(shape)} {_ints(strides)} {x.text})", shape)


def _flipped(x: Tensor) -> Tensor:
    rank = len(x.shape)
    return _transposed(x, [*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else x


def _products(a: Tensor, b: Tensor) -> str:
    """`a` times the transpose of `b`. A vector is a matrix of one row."""
    (m, k), (n, other) = (1, *a.shape)[-2:], (1, *b.shape)[-2:]
    _require(k == other, f"a matrix with {k} columns is multiplied by one with {other} rows")
    if len(b.shape) <= 2:
        return f"products 1 {prod(a.shape[:-1])} {k} {n} {a.text} {b.text}"
    batches = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left, right = _broadcast(a, (*batches, m, k)), _broadcast(b, (*batches, n, k))
    return f"products {prod(batches)} {m} {k} {n} {left} {right}"


def _matmul(node: Node) -> str:
    a, b = node.inputs
    return _products(a, _flipped(b))


def _gemm(node: Node) -> str:
    def scaled(name: str, text: str) -> str:
        factor = node.attributes.get(name, 1.0)
        return text if factor == 1 else f"(Array.map (fun v -> ({factor!r}) * v) {text})"

    a, b, *bias = node.inputs
    left = _flipped(a) if node.attributes.get("transA") else a
    right = b if node.attributes.get("transB") else _flipped(b)
    product = scaled("alpha", f"({_products(left, right)})")
    bias = bias if node.attributes.get("beta") != 0 else []
    return f"Array.map2 (+) {product} {scaled('beta', _broadcast(bias[0], node.shape))}" if bias else product


def _log_softmax(node: Node) -> str:
    """Before opset 13, all the axes from `axis` on count as one."""
    shape, axis = node.shape, node.attributes.get("axis", -1 if node.opset >= 13 else 1)
    _require(-len(shape) <= axis < len(shape), f"there is no axis {axis}")
    axis %= len(shape)
    end = axis + 1 if node.opset >= 13 else len(shape)
    return f"log_softmax {prod(shape[:axis])} {prod(shape[axis:end])} {prod(shape[end:])} {node.inputs[0].text}"


def _reshape(node: Node) -> str:
    _require(prod(node.inputs[0].shape) == prod(node.shape), f"the shape {node.inputs[0].shape} is not {node.shape}")
    return node.inputs[0].text


def _windows(node: Node, kernel: Sequence[int]) -> str:
    get, rank, axes = node.attributes.get, len(kernel), []
    padding = get("auto_pad", b"NOTSET").decode(errors="replace")
    _require(padding in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad = {padding} is not supported")
    for axis, (size, outputs) in enumerate(zip(node.inputs[0].shape[2:], node.shape[2:], strict=True)):
        stride, dilation = get("strides", [1] * rank)[axis], get("dilations", [1] * rank)[axis]
        total = max(0, (outputs - 1) * stride + (kernel[axis] - 1) * dilation + 1 - size)
        same = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}
        before = same.get(padding, get("pads", [0] * rank)[axis])
        reach, pads = (kernel[axis] - 1) * dilation + 1, get("pads", [0] * 2 * rank)[axis::rank]
        room = size + (total if padding in same else sum(pads)) + (stride - 1) * bool(get("ceil_mode"))
        _require(reach <= room, f"a window of {reach} is larger than its axis of {size}, with the padding")
        inside = not get("ceil_mode") or (outputs - 1) * stride < size + before
        _require(inside, "ceil_mode with a last window in the padding needs opset 22")
        axes.append(str((size, outputs, kernel[axis], stride, dilation, before)))
    return f"{prod(node.inputs[0].shape[2:])} (windows [{'; '.join(axes)}])"


def _conv(node: Node) -> str:
    (x, w, *bias), groups = node.inputs, node.attributes.get("group", 1)
    kernel = tuple(node.attributes.get("kernel_shape", w.shape[2:]))
    fits = groups > 0 and x.shape[1] == groups * w.shape[1] and w.shape[0] % groups == 0 and kernel == w.shape[2:]
    _require(fits, f"filters of the shape {w.shape} do not fit the attributes and the input of the shape {x.shape}")
    counts = f"{x.shape[0]} {groups} {w.shape[1]} {w.shape[0] // groups}"
    text = f"convolution {counts} {_windows(node, kernel)} {x.text} {w.text}"
    if not bias:
        return text
    _require(bias[0].shape == w.shape[:1], f"a bias of the shape {bias[0].shape} does not fit {w.shape[0]} filters")
    by_filter = Tensor(bias[0].text, (*bias[0].shape, *[1] * len(kernel)))
    return f"Array.map2 (+) ({text}) {_broadcast(by_filter, node.shape)}"


def _max_pool(node: Node) -> str:
    return f"max_pool {prod(node.shape[:2])} {_windows(node, node.attributes['kernel_shape'])} {node.inputs[0].text}"


def _gelu(node: Node) -> str:
    _require(node.attributes.get("approximate") == b"tanh", "only approximate = tanh is supported")
    return f"Array.map gelu {node.inputs[0].text}"


def _transpose(node: Node) -> str:
    axes = node.attributes.get("perm", range(len(node.shape))[::-1])
    _require(sorted(axes) == [*range(len(node.inputs[0].shape))], f"perm = {axes} is no order of the axes")
    return _transposed(node.inputs[0], axes).text


def _constant(node: Node) -> str:
    return f"[|{'; '.join(repr(float(v)) for v in onnx.numpy_helper.to_array(node.attributes['value']).flat)}|]"


class Operator(NamedTuple):
    write: Callable[[Node], str]
    attributes: Sequence[str] = ()


def _each(function: str) -> Operator:
    return Operator(lambda node: f"Array.map {function} {node.inputs[0].text}")


def _with_alpha(function: str, alpha: float) -> Operator:
    return Operator(
        lambda n: f"Array.map ({function} ({n.attributes.get('alpha', alpha)!r})) {n.inputs[0].text}", ["alpha"]
    )


def _pairwise(symbol: str) -> Operator:
    return Operator(lambda node: " ".join([f"Array.map2 {symbol}", *[_broadcast(x, node.shape) for x in node.inputs]]))


_WINDOW = ["auto_pad", "dilations", "kernel_shape", "pads", "strides"]

OPERATORS: Mapping[str, Operator] = {
    "Gemm": Operator(_gemm, ["alpha", "beta", "transA", "transB"]),
    "MatMul": Operator(_matmul),
    **{"Add": _pairwise("(+)"), "Sub": _pairwise("(-)"), "Mul": _pairwise("( * )"), "Div": _pairwise("(/)")},
    **{"Pow": _pairwise("( ** )"), "Neg": _each("(fun v -> -v)")},
    **{name: _each(name.lower()) for name in ["Abs", "Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Softplus", "Tanh"]},
    "LeakyRelu": _with_alpha("leaky_relu", 0.01),
    "Elu": _with_alpha("elu", 1.0),
    "Gelu": Operator(_gelu, ["approximate"]),
    "Softmax": Operator(lambda node: f"Array.map exp ({_log_softmax(node)})", ["axis"]),
    "LogSoftmax": Operator(_log_softmax, ["axis"]),
    "Reshape": Operator(_reshape, ["allowzero"]),
    "Flatten": Operator(_reshape, ["axis"]),
    "Identity": Operator(_reshape),
    "Transpose": Operator(_transpose, ["perm"]),
    "Conv": Operator(_conv, [*_WINDOW, "group"]),
    "MaxPool": Operator(_max_pool, [*_WINDOW, "ceil_mode", "storage_order"]),
    "Constant": Operator(_constant, ["value"]),
}


def read_model(path: str | os.PathLike[str], dims: Mapping[str, int]) -> tuple[Any, str]:
    """The weights, and a program that defines `forward`. `dims` has sizes for the named dimensions."""
    try:
        model = onnx.load(os.fspath(path))
    except OSError:
        raise
    except Exception as failure:  # Each file format has its own.
        raise ValueError(f"{os.fspath(path)} is not an ONNX model: {failure}") from None
    try:
        opset = _supported_opset(model)
        _set_dims(model.graph, dims)
        onnx.checker.check_model(model)
        return _Writer(onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph, opset).model()
    except (ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as failure:
        raise ValueError(f"{os.fspath(path)}: {' '.join(str(failure).split())}") from None


def _supported_opset(model: onnx.ModelProto) -> int:
    names = [n.op_type if n.domain in ("", "ai.onnx") else f"{n.domain}.{n.op_type}" for n in model.graph.node]
    unknown = sorted(set(names) - set(OPERATORS))
    _require(not unknown, f"these operators are not supported: {', '.join(unknown)}")
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
    _require(opset in OPSETS, f"opset {opset} is not supported, only {OPSETS[0]} to {OPSETS[-1]}")
    for node in model.graph.node:
        for attribute in node.attribute:
            known = attribute.name in OPERATORS[node.op_type].attributes
            _require(known, f"the attribute `{attribute.name}` of {node.op_type} is not supported")
        _require(not any(node.output[1:]), f"the second output of {node.op_type} is not supported")
    return opset


def _set_dims(graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
    dims = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim if dim.dim_param]
    for name, size in sizes.items():
        _require(any(dim.dim_param == name for dim in dims), f"no input has a dimension `{name}`")
        _require(isinstance(size, int) and 0 < size < 2**31, f"the dimension `{name}` cannot be {size!r}")
    for dim in dims:
        _require(dim.dim_param in sizes, f"the dimension `{dim.dim_param}` is not static: give it a size")
        dim.dim_value = sizes[dim.dim_param]
    del graph.value_info[:]


class _Writer:
    def __init__(self, graph: onnx.GraphProto, opset: int) -> None:
        self.graph, self.opset = graph, opset
        self.names = Names({*reserved(OPERATORS_FILE), "forward", "shape", "v"})
        self.types = {value.name: value.type.tensor_type for value in [*graph.value_info, *graph.input, *graph.output]}
        for tensor in graph.initializer:
            self.types[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
        self.tensors: dict[str, Tensor] = {}

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            type_ = self.types.get(name)
            static = type_ and type_.HasField("shape") and all(dim.HasField("dim_value") for dim in type_.shape.dim)
            if not (type_ and static and all(dim.dim_value >= 0 for dim in type_.shape.dim)):
                raise ValueError(f"the shape of `{name}` is not static")
            kind = onnx.TensorProto.DataType.Name(type_.elem_type)
            _require(type_.elem_type in FLOATS, f"`{name}` has the type {kind}, and only floats are supported")
            shape = tuple([dim.dim_value for dim in type_.shape.dim])
            self.tensors[name] = Tensor(self.names.fresh(plain_name(name)), shape)
        return self.tensors[name]

    def node(self, node: onnx.NodeProto) -> str:
        """A `Reshape` needs only its first input, since the second has gone into the inferred shape."""
        try:
            inputs = [self.tensor(name) for name in node.input[: 1 if node.op_type == "Reshape" else None] if name]
            attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
            output = self.tensor(node.output[0])
            text = OPERATORS[node.op_type].write(Node(inputs, output.shape, attributes, self.opset))
        except ValueError as failure:
            raise ValueError(f"{node.op_type} `{node.name or node.output[0]}`: {failure}") from None
        return f"let {output.text} = {text} in"

    def flattened(self, name: str) -> str:
        x, check = self.tensor(name), "ignore"
        for size in reversed(x.shape):
            check = f"(sized shape {size} {check})"
        message = quote(f"`{x.text}` must have the shape {x.shape}")
        flat = f"let shape = {message} in flatten ({check[1:-1]} {x.text})" if x.shape else f"[|{x.text}|]"
        return f"let {x.text} = {flat} in"

    def nested(self, name: str) -> str:
        x = self.tensor(name)
        offset = " + ".join(f"_{axis} * {stride}" for axis, stride in enumerate(_strides(x.shape))) or "0"
        loops = "".join(f"[|for _{axis} < {size} -> " for axis, size in enumerate(x.shape))
        return f"{loops}{x.text}.({offset}){'|]' * len(x.shape)}"

    def parameter(self, name: str) -> str:
        return f"({self.tensor(name).text} : float{' array' * len(self.tensor(name).shape)})"

    def model(self) -> tuple[Any, str]:
        graph = self.graph
        shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
        nodes = [self.node(node) for node in graph.node if node.output[0] not in shapes]
        result = f"({', '.join(self.nested(value.name) for value in graph.output)})"
        stored = {tensor.name: tensor for tensor in graph.initializer}
        weights = [name for name in stored if name in self.tensors]
        inputs = [value.name for value in graph.input if value.name not in stored]
        parameters = ["(" + ",\n     ".join(map(self.parameter, weights)) + ")", *map(self.parameter, inputs)]
        head = "\n    ".join(["let forward", *parameters]) + " ="
        text = "\n  ".join([head, *map(self.flattened, [*weights, *inputs]), *nodes, result])
        arrays = tuple([onnx.numpy_helper.to_array(stored[name]).astype(np.float64) for name in weights])
        return arrays if len(arrays) > 1 else next(iter(arrays), None), f"{excerpt(OPERATORS_FILE, text)}{text}\n"
