"""An ONNX file as a program that defines `forward`, and its weights.

The package `onnx` checks the file, infers the shapes of each node, and computes the nodes that have only constants for
inputs. It also has the definitions of some operators in terms of others.
"""

import os
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends import terms
from nablam.frontends.onnx.graph import Array, Graph, Node, Shape, Value, constant, require
from nablam.frontends.onnx.layers import LAYERS
from nablam.frontends.onnx.operators import OPERATORS as SIMPLE
from nablam.frontends.onnx.weights import weights_of
from nablam.frontends.terms import call, ints, literal
from nablam.lang.diagnostics import Source, Span
from nablam.lang.names import RESERVED, Names
from nablam.lang.parse import syntax as s
from nablam.lang.types import BOOL, FLOAT, INT, Constructor, Type, array_of

try:
    import onnx
    import onnx.inliner
except ModuleNotFoundError as missing:
    raise ImportError("reading ONNX needs the extra `onnx`: pip install 'nablam[onnx]'") from missing

SUPPORT = Path(__file__).with_name("onnx.nab")
OPERATORS = {**SIMPLE, **LAYERS}
# ONNX defines these by other operators.
EXPANDED = (
    "Celu", "HardSigmoid", "HardSwish", "Mish", "ReduceL1", "ReduceL2", "ReduceSumSquare", "Selu", "Softsign", "Swish",
    "ThresholdedRelu",
)  # fmt: skip
OPSETS = range(7, 30)  # Before 7, broadcasting has another meaning.
_KINDS = {"FLOAT16": "f", "FLOAT": "f", "DOUBLE": "f", "INT32": "i", "INT64": "i", "BOOL": "b"}
_TYPES = {"f": FLOAT, "i": INT, "b": BOOL}


class Model(NamedTuple):
    """`constants` are the initializers of floats that are not weights."""

    weights: Any
    text: str
    items: Sequence[s.Item]
    constants: dict[str, Array]


def read_model(
    path: str | os.PathLike[str], dims: Mapping[str, int], named: bool = False, constants: Collection[str] = ()
) -> Model:
    """`dims` has sizes for the named dimensions. The weights are a dict if they are `named`, and else a tuple."""
    try:
        model = onnx.load(os.fspath(path))
    except OSError:
        raise
    except Exception as failure:  # Each file format has its own.
        raise ValueError(f"{os.fspath(path)} is not an ONNX model: {failure}") from None
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
        require(opset in OPSETS, f"opset {opset} is not supported, only {OPSETS[0]} to {OPSETS[-1]}")
        _check_operators(model.graph)
        _set_dims(model.graph, dims)
        onnx.checker.check_model(model)
        return _Reader(model.graph, opset, os.fspath(path), named, constants).model()
    except (ValueError, onnx.checker.ValidationError) as failure:
        raise ValueError(f"{os.fspath(path)}: {' '.join(str(failure).split())}") from None


def _check_operators(graph: Any) -> None:
    """Any of ONNX's own that is not random may have constants for inputs."""
    varying, unknown = {value.name for value in [*graph.input, *graph.initializer]}, set()
    varying -= {tensor.name for tensor in graph.initializer if _KINDS.get(_type_name(tensor.data_type)) != "f"}
    for node in graph.node:
        name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        nested = any(attribute.HasField("g") for attribute in node.attribute)
        random = name.startswith(("Random", "Bernoulli", "Multinomial"))
        if name not in ("Shape", "Size") and ("." in name or nested or random or not varying.isdisjoint(node.input)):
            varying.update(filter(None, node.output))
            unknown |= {name} - {*OPERATORS, *EXPANDED}
    require(not unknown, f"these operators are not supported: {', '.join(sorted(unknown))}")


def _set_dims(graph: Any, sizes: Mapping[str, int]) -> None:
    dims = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim if dim.dim_param]
    for name, size in sizes.items():
        require(any(dim.dim_param == name for dim in dims), f"no input has a dimension `{name}`")
        require(isinstance(size, int) and 0 < size < 2**31, f"the dimension `{name}` cannot be {size!r}")
    for dim in dims:
        require(dim.dim_param in sizes, f"the dimension `{dim.dim_param}` is not static: give it a size")
        dim.dim_value = sizes[dim.dim_param]


def _type_name(number: int) -> str:
    return str(onnx.TensorProto.DataType.Name(number))


def _shape(name: str, type_: Any) -> Shape:
    dims = type_.tensor_type.shape.dim if type_ and type_.tensor_type.HasField("shape") else None
    if dims is None or not all(dim.HasField("dim_value") for dim in dims):
        raise ValueError(f"the shape of `{name}` is not static")
    return tuple([dim.dim_value for dim in dims])


def _nested(kind: str, rank: int) -> Type:
    return array_of(_nested(kind, rank - 1)) if rank else _TYPES[kind]


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


class _Reader(Graph):
    """The place of a node's code is its line in a listing of the graph."""

    def __init__(self, graph: Any, opset: int, path: str, named: bool, constants: Collection[str]) -> None:
        super().__init__()
        self.graph, self.opset, self.named = graph, opset, named
        self.stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.nodes = [node for node in graph.node if not (named and self.renames(node))]
        for name in sorted({*constants} - self.stored.keys()):
            raise ValueError(f"there is no initializer `{name}`")
        self.uses = Counter([*[name for node in self.nodes for name in node.input], *[y.name for y in graph.output]])
        self.weights = [name for name in weights_of(graph, self.stored, OPERATORS, constants) if self.uses[name]]
        self.inputs = [value.name for value in graph.input if value.name not in self.stored]
        self.types = {value.name: value.type for value in graph.input}
        self.values: dict[str, Value] = {}
        for name, array in self.stored.items():
            self.know(name, array)
        lines = [f"forward({', '.join(self.inputs)})"]
        lines += [f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})" for node in self.nodes]
        source = Source(path, "".join(f"{' '.join(line.split())}\n" for line in lines))
        ends = [0, *accumulate(map(len, source.text.splitlines(keepends=True)))]
        self.spans = [Span(source, start, end - 1) for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007

    def renames(self, node: Any) -> bool:
        """An exporter stores equal initializers once, and gives the others their names by `Identity`."""
        if found := node.op_type == "Identity" and node.input[0] in self.stored:
            self.stored[node.output[0]] = self.stored[node.input[0]]
        return bool(found)

    def know(self, name: str, array: Array) -> None:
        self.values[name] = constant(array)
        self.types[name] = onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )

    def kind(self, name: str) -> str:
        own = _type_name(self.types[name].tensor_type.elem_type)
        require(
            own in _KINDS, f"`{name}` has the type {own}, and only floats, bools and wide signed ints are supported"
        )
        return _KINDS[own]

    # ---- Nodes ----

    def node(self, node: Any) -> None:
        inputs = [self.values[name] if name else None for name in node.input]
        if node.op_type in ("Shape", "Size") or not any(value and value.term for value in inputs):
            return self.fold_node(node)
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        if node.op_type in EXPANDED:
            for inner in self.expanded(node, schema):
                self.node(inner)
            return None
        operator, outputs = OPERATORS[node.op_type], [*node.output]
        require(not any(outputs[operator.outputs :]), "the second output is not supported")
        attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        for name, value in attributes.items():
            shown = value.decode(errors="replace") if isinstance(value, bytes) else value
            known = not {name, f"{name}={shown}"}.isdisjoint(operator.attributes.split())
            require(known, f"the attribute `{name}` of {node.op_type} is not supported")
        for index, name in enumerate(node.input):  # One initializer may serve as a weight and as a constant.
            if index in operator.held and name in self.weights and self.uses[name] > 1:
                inputs[index] = constant(self.stored[name])
        self.infer(node, schema)
        shapes = [_shape(name, self.types.get(name)) if name else () for name in outputs[: operator.outputs]]
        kinds = "".join(self.kind(name) if name else " " for name in [*node.input, next(filter(None, outputs))])
        made = operator.write(self, Node(inputs, shapes, kinds, attributes, self.opset))
        for name, shape, value in zip(outputs, shapes, [made] if isinstance(made, Value) else made, strict=False):
            if name:
                require(value.shape == shape, f"the shape {value.shape} does not fit {shape}")
                if not value.delayed:
                    value = value._replace(term=self.let(value.term or self.tensor(value), name), stored=None)
                self.values[name] = value if self.uses[name] == 1 else self.kept(value, name)
        return None

    def infer(self, node: Any, schema: Any) -> None:
        stored = {name: self.values[name].stored for name in node.input if name}
        small = {name: own for name, own in stored.items() if own is not None and own.size < 64}
        data = {name: onnx.numpy_helper.from_array(own, name) for name, own in small.items()}
        opsets = [onnx.helper.make_opsetid("", self.opset)]
        types = {name: self.types[name] for name in stored} | {"": onnx.TypeProto()}
        self.types |= onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        if schema.has_type_and_shape_inference_function is False:
            self.types[node.output[0]] = self.types[node.input[0]]

    def fold_node(self, node: Any) -> None:
        from onnx.reference import ReferenceEvaluator

        values = {name: self.values[name] for name in node.input if name}
        feeds = {name: np.broadcast_to(0.0, x.shape) if x.term else x.stored for name, x in values.items()}
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = onnx.helper.make_graph(
            [node], "folded", [*map(onnx.helper.make_empty_tensor_value_info, feeds)], outputs
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                results = ReferenceEvaluator(graph, opsets={node.domain: self.opset}).run(None, feeds)
        except Exception as failure:  # Each operator has its own.
            raise ValueError(str(failure)) from None
        for output, result in zip(outputs, results, strict=True):
            self.know(output.name, np.asarray(result))

    def expanded(self, node: Any, schema: Any) -> list[Any]:
        body = onnx.FunctionProto()
        if schema.has_function:
            body.ParseFromString(schema.get_function_with_opset_version(self.opset))
        elif schema.has_context_dependent_function:
            types = [self.types[name].SerializeToString() for name in node.input]
            body.ParseFromString(schema.get_context_dependent_function(node.SerializeToString(), types))
        require(body.node, f"it is not supported in opset {self.opset}")
        names = dict.fromkeys(body.input, "") | dict(zip(body.input, node.input, strict=False))
        names |= dict(zip(body.output, node.output, strict=False))
        given = {name: own.default_value for name, own in schema.attributes.items()} | {
            a.name: a for a in node.attribute
        }
        for name in node.input:
            self.values[name] = self.kept(self.values[name])
        for inner in body.node:
            for side in (inner.input, inner.output):
                side[:] = [name and names.get(name, f"{node.output[0]}/{name}") for name in side]
            for attribute in [own for own in inner.attribute if own.ref_attr_name]:
                name, value = attribute.name, given[attribute.ref_attr_name]
                attribute.CopyFrom(value)
                attribute.name = name
                if not value.type:
                    inner.attribute.remove(attribute)
            self.uses.update(name for name in inner.input if name not in node.input)
        return [*body.node]

    # ---- The function ----

    def parameter(self, name: str, held: bool = False) -> s.Term:
        """It is nested arrays, which become a tensor."""
        shape, nested, index = _shape(name, self.types[name]), self.fresh(name), self.fresh("i")
        check: s.Term = s.Name("ignore")
        item: s.Term = nested
        for size, stride in zip(shape, _strides(shape), strict=True):
            item = call(".()", item, call("mod", call("/", index, literal(stride)), literal(size)))
        for size in reversed(shape):
            check = call("sized", literal(f"`{name}` must have the shape {shape}"), literal(size), check)
        self.statements += [terms.located(call(check, nested), self.span)] * bool(shape)
        flat: s.Term = s.Comprehension(index, literal(prod(shape)), item)
        tensor = call("Tensor.of_flat", ints(shape), call("stop_gradient", flat) if held else flat)
        self.values[name] = Value(shape, self.let(tensor, name), stored=self.stored.get(name))
        return s.Annotated(nested, _nested(self.kind(name), len(shape)))

    def result(self, output: Any) -> s.Term:
        x, dims = self.values[output.name], output.type.tensor_type.shape.dim
        declared = [dim.dim_value if dim.HasField("dim_value") else n for dim, n in zip(dims, x.shape, strict=False)]
        require(
            not dims or (*declared, len(dims)) == (*x.shape, len(x.shape)), f"`{output.name}` has the shape {x.shape}"
        )
        flat, indices = self.let(call("Tensor.flat", self.tensor(x)), "flat"), [self.fresh("i") for _ in x.shape]
        place: s.Term = literal(0)
        for index, stride in zip(indices, _strides(x.shape), strict=True):
            place = call("+", place, call("*", index, literal(stride)))
        nested = call(".()", flat, place)
        for index, size in zip(indices[::-1], x.shape[::-1], strict=True):
            nested = s.Comprehension(index, literal(size), nested)
        return s.Annotated(nested, _nested(self.kind(output.name), len(x.shape)))

    def model(self) -> Model:
        """A tuple has the constants too, with no slope, so that its layout is that of the file."""
        floats = [name for name, array in self.stored.items() if array.dtype.kind == "f" and self.uses[name]]
        static = {
            name for node in self.nodes if node.op_type in ("Resize", "Pad", "Dropout") for name in node.input[1:]
        }
        passed = self.weights if self.named else [name for name in floats if name not in static]
        self.span = self.spans[0]
        weights = [self.parameter(name, held=name not in self.weights) for name in passed]
        inputs = [self.parameter(name) for name in self.inputs]
        for node, span in zip(self.nodes, self.spans[1:], strict=True):
            self.span = span
            try:
                self.node(node)
            except (ValueError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as failure:
                raise ValueError(
                    f"{node.op_type} `{node.name or next(filter(None, node.output))}`: {failure}"
                ) from None
        self.span = self.spans[0]
        result = terms.pack([self.result(output) for output in self.graph.output])
        arrays = {name: self.stored[name].astype(np.float64) for name in floats}
        constants = {name: array for name, array in arrays.items() if name not in self.weights}
        declared: list[s.Item] = []
        if self.named and passed:
            labels, keys = _labels(passed)
            types = tuple([own.annotation for own in weights if isinstance(own, s.Annotated)])
            record = s.TypeDefinition("weights", (), (Constructor("Weights", types, labels=labels),))
            declared.append(terms.located(s.TypeGroup((record,)), self.span))
            first: s.Term = s.Record(labels, tuple(map(s.unannotated, weights)))
            values: Any = {key: arrays[name] for key, name in zip(keys, passed, strict=True)}
        else:
            first, values = terms.pack(weights), tuple([arrays[name] for name in passed])
            values = values if len(values) > 1 else next(iter(values), None)
        name = self.fresh("forward")
        forward = terms.let(name, terms.fun([first, *inputs], terms.block(self.statements, result)))
        items, _ = terms.finished([terms.tidied(terms.located(forward, self.span))], name, SUPPORT)
        return Model(values, terms.shown([*declared, *items]), [*declared, *items], constants)


def _labels(names: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The labels of the record, and the keys that stand for them in Python: the names, unless two are spelled alike."""
    fresh = Names(RESERVED).fresh
    labels = tuple([fresh(terms.plain(name)) for name in names])
    return labels, [name if label == terms.plain(name) else label for name, label in zip(names, labels, strict=True)]
