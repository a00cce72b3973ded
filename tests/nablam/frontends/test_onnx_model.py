import importlib
import re
import sys
import warnings

import numpy as np
import onnx
import onnx.backend.test.case.node as node_cases
import onnx.parser
import onnx.reference
import pytest
from support import typed

import nablam
from nablam.cli import main
from nablam.frontends.onnx.model import OPERATORS


def package_cases(operator):
    """Importing an operator's module adds its cases. `collect_testcases` would make those of every operator."""
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node_cases.__name__}.{operator.lower()}")
    return [case for case in node_cases._NodeTestCases if [n.op_type for n in case.model.graph.node] == [operator]]


def why_refused(case):
    graph = case.model.graph
    node, (inputs, _) = graph.node[0], case.data_sets[0]
    if len(node.output) > 1:
        return "the second output"
    if node.op_type == "Gelu" and not node.attribute:
        return "approximate"
    if any(not isinstance(x, np.ndarray | np.generic) for x in inputs):
        return "not static"
    data = inputs[:1] if node.op_type == "Reshape" else inputs
    return "only floats" if any(x.dtype.kind != "f" for x in data) else None


@pytest.mark.parametrize(
    "operator", [pytest.param(op, marks=[pytest.mark.slow] * (op == "MaxPool")) for op in OPERATORS]
)
def test_the_cases_of_the_onnx_package(operator, tmp_path, pytestconfig):
    """Without `--slow`, only one case of each operator runs, and those that are refused."""
    cases = package_cases(operator)
    first = next(case for case in cases if not why_refused(case))
    for case in cases:
        if case is first or why_refused(case) or pytestconfig.getoption("--slow"):
            check(case, tmp_path)


def check(case, tmp_path):
    model, (inputs, (expected, *_)) = case.model, case.data_sets[0]
    if model.graph.node[0].op_type == "Reshape":  # Shapes are static, so this input becomes a constant.
        model.graph.initializer.append(onnx.numpy_helper.from_array(inputs[1], model.graph.input[1].name))
    onnx.save(model, tmp_path / "case.onnx")
    if reason := why_refused(case):
        with pytest.raises(ValueError, match=reason):
            nablam.from_onnx(tmp_path / "case.onnx")
        return
    weights, forward = nablam.from_onnx(tmp_path / "case.onnx")
    got = forward(weights, *inputs[: len(inputs) - len(model.graph.initializer)])
    assert np.shape(got) == expected.shape or np.size(got) == expected.size == 0
    np.testing.assert_allclose(np.ravel(got), np.ravel(expected), rtol=case.rtol, atol=1e-6, err_msg=case.name)


def saved(folder, text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend([onnx.numpy_helper.from_array(value, name) for name, value in weights.items()])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


NETWORK = """network (double[batch, 4, 4, 3] x) => (double[batch, 3] y) {
    image = Conv <group = 2, pads = [1, 0, 0, 1], dilations = [2, 1]> (x, filters, bias)
    active = Tanh(image)
    pooled = MaxPool <kernel_shape = [2, 2]> (active)
    shape = Constant <value = int64[2] {0, -1}> ()
    flat = Reshape(pooled, shape)
    logits = MatMul(flat, dense)
    y = LogSoftmax(logits)
}"""


def test_a_network_and_its_gradient_agree_with_the_reference_evaluator(tmp_path, backend):
    normal = np.random.default_rng(0).normal
    values = {"filters": normal(size=(4, 2, 2, 2)), "bias": normal(size=4), "dense": normal(size=(16, 3))}
    x, cotangent = normal(size=(2, 4, 4, 3)), normal(size=(2, 3))
    direction = {name: normal(size=value.shape) for name, value in values.items()}

    def reference(step):
        moved = {name: value + step * direction[name] for name, value in values.items()}
        return onnx.reference.ReferenceEvaluator(str(saved(tmp_path, NETWORK, **moved))).run(None, {"x": x})[0]

    weights, forward = nablam.from_onnx(saved(tmp_path, NETWORK, **values), backend, dims={"batch": 2})
    y, gradient = nablam.vjp(forward)(weights, cotangent, x)
    assert y == pytest.approx(reference(0))
    slope = sum(np.vdot(*pair) for pair in zip(gradient, direction.values(), strict=True))
    assert slope == pytest.approx(np.vdot(cotangent, reference(1e-6) - reference(-1e-6)) / 2e-6)


@pytest.mark.filterwarnings("ignore")
def test_gradients_agree_with_pytorchs(tmp_path, backend):
    torch = pytest.importorskip("torch", reason="PyTorch is in the dependency group `benchmark`")
    nn = torch.nn
    torch.manual_seed(0)
    network = nn.Sequential(
        *[nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 6, 2, stride=2, groups=2)],
        *[nn.LeakyReLU(0.25), nn.Flatten(), nn.Linear(24, 8), nn.Sigmoid(), nn.Linear(8, 3), nn.LogSoftmax(1)],
    ).double()
    x, cotangent = torch.randn(2, 2, 8, 8).double(), torch.randn(2, 3).double()
    torch.onnx.export(network, (x,), tmp_path / "network.onnx", dynamo=False)
    weights, forward = nablam.from_onnx(tmp_path / "network.onnx", backend)
    y, gradient = nablam.vjp(forward)(weights, cotangent, x)
    network(x).backward(cotangent)
    np.testing.assert_allclose(y, network(x).detach(), rtol=1e-12)
    for ours, parameter in zip(gradient, network.parameters(), strict=True):
        np.testing.assert_allclose(ours, parameter.grad, rtol=1e-10, atol=1e-15)


def test_softmax_before_opset_13_joins_the_last_axes(tmp_path):
    weights, forward = nablam.from_onnx(saved(tmp_path, "g (float[1,2,2] x) => (float[1,2,2] y) {y = Softmax(x)}", 11))
    assert forward(weights, np.ones((1, 2, 2))) == pytest.approx(np.full((1, 2, 2), 0.25))
    with pytest.raises(nablam.Error, match=re.escape("`x` must have the shape (1, 2, 2)")):
        forward(weights, np.ones((2, 2, 1)))


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("t = Erf(x) y = my.Relu(t)", 17, "operators are not supported: Erf, my.Relu"),
        ("y = Relu <slope = 1> (x)", 17, "the attribute `slope` of Relu"),
        ("y = Relu(x)", 6, "opset 6 is not supported"),
        ("y = Relu(x)", 99, "opset 99 is not supported"),
        ("y = Relu(z)", 17, "'z'"),
        ("y = Gemm(x, x)", 17, "Gemm"),
        ("y = Transpose(x)", 17, "Transpose"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, body, opset, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        nablam.from_onnx(saved(tmp_path, f"g (float[2, 3] x) => (float[2, 3] y) {{{body}}}", opset))


def command(capsys, *arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["nablam", "import", *map(str, arguments)])
        main()
    return stop.value.code or 0, "".join(capsys.readouterr())


def test_the_command_prints_a_program_whatever_the_names(tmp_path, capsys):
    path = saved(tmp_path, "g (float[n] x) => (float[n] y) {y = Mul(x, w)}", w=np.float32([2]))
    model = onnx.load(path)
    model.graph.input[0].name = model.graph.node[0].input[0] = '"*) Let\n'
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "strided"
    onnx.save(model, path)
    name, type_ = typed(command(capsys, path, "--dim", "n", 3)[1]).signatures()[-1]
    assert f"{name} : {type_}" == "forward : float array -> float array -> float array"
    with pytest.raises(ValueError, match="the dimension `n` is not static"):
        nablam.from_onnx(path)


def test_the_command_says_what_is_wrong(tmp_path, capsys, monkeypatch):
    (tmp_path / "text.onnx").write_text("no model")
    status, printed = command(capsys, tmp_path / "text.onnx")
    assert status == 2 and "is not an ONNX model" in printed
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "nablam.frontends.onnx.model")
    status, printed = command(capsys, tmp_path / "text.onnx")
    assert status == 2 and "pip install 'nablam[onnx]'" in printed


@pytest.mark.parametrize(
    ("node", "x", "expected"),
    [
        ("Softmax(x)", [-1e20] * 2, [0.5, 0.5]),
        ("Softmax(x)", [1e308, -np.inf], [1, 0]),
        ("LogSoftmax(x)", [1e20] * 2, [-np.log(2)] * 2),
        ('Gelu <approximate = "tanh"> (x)', [-10, 1e200], [-1.2040923482e-37, 1e200]),
    ],
)
def test_operators_at_extremes(tmp_path, node, x, expected):
    weights, forward = nablam.from_onnx(saved(tmp_path, f"g (double[2] x) => (double[2] y) {{y = {node}}}", 20))
    assert forward(weights, x) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "node",
    [
        "Conv <strides = [2]> (x, w)",
        "Conv <strides = [4], dilations = [2], pads = [1, 1]> (x, w)",
        "MaxPool <kernel_shape = [4], strides = [2]> (x)",
    ],
)
def test_a_window_larger_than_its_input_is_refused(tmp_path, node):
    path = saved(tmp_path, f"g (double[1, 1, 3] x) => (double[1, 1, n] y) {{y = {node}}}", w=np.ones((1, 1, 4)))
    with pytest.raises(ValueError, match="larger than its axis"):
        nablam.from_onnx(path)
