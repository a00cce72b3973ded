import importlib
import pickle
import pkgutil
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
from nablam.frontends.onnx.model import EXPANDED, OPERATORS

# The inputs that decide a shape, and so must be constants.
STATIC = ("Reshape", "Squeeze", "Unsqueeze", "Expand", "Tile", "Split", "Slice", "Pad", "Trilu", "Resize", "Dropout")


def package_cases(operator):
    """Importing an operator's module adds its cases. `collect_testcases` would make those of every operator."""
    modules = {module.name.replace("_", ""): module.name for module in pkgutil.iter_modules(node_cases.__path__)}
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node_cases.__name__}.{modules[operator.lower()]}")
    return [case for case in node_cases._NodeTestCases if [n.op_type for n in case.model.graph.node] == [operator]]


QUICK = ("Gemm", "Pow", "Softmax", "Slice", "Pad", "GRU", "LayerNormalization", "HardSwish", "AveragePool", "Conv")


@pytest.mark.parametrize(
    "operator", [pytest.param(op, marks=[pytest.mark.slow] * (op not in QUICK)) for op in [*OPERATORS, *EXPANDED]]
)
def test_the_cases_of_the_onnx_package(operator, tmp_path, pytestconfig, record_property):
    """A case gives its outputs or is refused as unsupported. Without `--slow`, only the first that loads is run."""
    verdicts = []
    for case in package_cases(operator):
        if pytestconfig.getoption("--slow") or not any(verdicts):
            verdicts.append(agrees(case, tmp_path))
    record_property("cases", f"{sum(verdicts)} of {len(verdicts)}")
    assert any(verdicts)


def agrees(case, tmp_path):
    model, (inputs, expected) = case.model, case.data_sets[0]
    inputs, expected = [[as_array(x) for x in side] for side in (inputs, expected)]
    node = model.graph.node[0]
    if node.op_type == "Not":  # It has not changed since opset 1.
        model.opset_import[0].version = 7
    count = 1 if node.op_type.startswith((*STATIC, "Reduce")) else len(inputs)
    if node.op_type == "LayerNormalization":  # Its statistics are only for training.
        del node.output[1:], model.graph.output[1:], expected[1:]
    for value, declared in list(zip(inputs, model.graph.input, strict=True))[count:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    lengths = [index for index, declared in enumerate(model.graph.input) if declared.name == "sequence_lens"]
    model.graph.initializer.extend([onnx.numpy_helper.from_array(inputs.pop(i), "sequence_lens") for i in lengths])
    onnx.save(model, tmp_path / "case.onnx")
    try:
        weights, forward = nablam.from_onnx(tmp_path / "case.onnx")
    except ValueError as refusal:
        assert re.search("supported|is not static|Expected:int64", str(refusal)), case.name
        return False
    got = forward(weights, *inputs[:count])
    for ours, theirs in zip(got if len(expected) > 1 else [got], expected, strict=True):
        assert np.shape(ours) == theirs.shape or np.size(ours) == theirs.size == 0, case.name
        rtol = 5e-3 if np.float16 in [x.dtype for x in [*inputs, theirs]] else case.rtol
        np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=rtol, atol=1e-5, err_msg=case.name)
    return True


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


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


@pytest.mark.slow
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


SMALL = """g (double[2, 1, 3] x) => (double[2, 1, 2] y) {
    image = Conv(x, w)
    y = Mul(image, image)
}"""


@pytest.mark.slow
def test_a_convolution_has_its_derivatives(tmp_path):
    w, x = np.array([[[1.0, 2.0]]]), np.array([[[1.0, 2.0, 3.0]], [[0.0, 1.0, 0.0]]])
    _, forward = nablam.from_onnx(saved(tmp_path, SMALL, w=w))
    y, (by_w, by_x) = nablam.vjp(forward, (0, 1))(w, x, np.ones((2, 1, 2)))
    assert y.ravel().tolist() == [25, 64, 4, 1]
    assert (by_w.ravel().tolist(), by_x.ravel().tolist()) == ([44, 72], [10, 36, 32, 4, 10, 4])


@pytest.mark.slow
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
        ("t = Det(x) y = my.Relu(t)", 17, "operators are not supported: Det, my.Relu"),
        ("y = Relu <slope = 1> (x)", 17, "slope"),
        ("y = Relu(x)", 6, "opset 6 is not supported"),
        ("y = Relu(x)", 99, "opset 99 is not supported"),
        ("y = Relu(z)", 17, "'z'"),
        ("y = Gemm(x, x)", 17, "Gemm"),
        ("y = Transpose(x)", 17, "`y` has the shape (3, 2)"),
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
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "sized"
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


SQUARES = """g (double[2, 2] x) => (double[2, 2] y) {
    normal = BatchNormalization(x, scale, zeros, zeros, variance)
    size = Shape(normal)
    full = Expand(scale, size)
    squares = Pow(normal, two)
    y = Add(squares, full)
}"""


STORED = {"scale": np.ones(2), "zeros": np.zeros(2), "variance": np.full(2, 4 - 1e-5), "two": np.array(2.0)}


def test_literals_and_statistics_are_held_apart(tmp_path):
    weights, forward = nablam.from_onnx(saved(tmp_path, SQUARES, **STORED), named=True)
    assert ([*weights], [*forward.constants]) == (["scale", "zeros"], ["variance", "two"])


@pytest.mark.slow
def test_what_is_held_apart_has_no_slope(tmp_path):
    path, x = saved(tmp_path, SQUARES, **STORED), np.full((2, 2), -2.0)
    weights, forward = nablam.from_onnx(path)
    y, slopes = nablam.vjp(forward)(weights, np.ones((2, 2)), x)
    assert y == pytest.approx(np.full((2, 2), 2.0))
    assert np.hstack(slopes) == pytest.approx([6, 6, -4, -4, 0, 0, 0])
    weights, forward = nablam.from_onnx(path, named=True, constants=["scale"])
    assert ([*weights], [*forward.constants]) == (["zeros"], ["scale", "variance", "two"])
    assert nablam.vjp(pickle.loads(pickle.dumps(forward)))(weights, y, x)[1]["zeros"] == pytest.approx([-8, -8])


def test_weights_keep_their_names_in_a_program_of_ones_own(tmp_path):
    path = saved(tmp_path, 'g (double[2] x) => (double[2] y) {y = Mul(x, "0.weight")}', **{"0.weight": np.ones(2)})
    weights, forward = nablam.from_onnx(path, named=True)
    loss = nablam.compile(forward.source + "let loss w x = sum (forward w x) + w.v0_weight.(0)").loss
    assert nablam.grad(loss)(weights, [2.0, 3.0])["0.weight"].tolist() == [3, 3]


def torch_models(torch):
    nn, functional, normal = torch.nn, torch.nn.functional, torch.randn

    class Wrapped(nn.Module):
        def __init__(self, forward, **parts):
            super().__init__()
            self.parts, self.run = nn.ModuleDict(parts), forward

        def forward(self, x):
            return self.run(x, **self.parts)

    def last(cell, **options):
        return Wrapped(lambda x, r: r(x)[0][:, -1] ** 2, r=cell(3, 4, batch_first=True, **options)), normal(2, 5, 3)

    def attending(x, embedding, query):
        q, k, v = [part.view(2, 3, 2, 2).transpose(1, 2) for part in query(embedding(x)).split(4, 2)]
        return functional.silu(functional.scaled_dot_product_attention(q, k, v, is_causal=True))

    def residual(x, stem, block, head):
        x = stem(x)
        return head(torch.cat([functional.relu(x + block(x)), x], 1).amax((2, 3)))

    def stepped(x, cell):
        state = None
        for step in x.unbind(1):
            state = cell(step, state)
        return state[0]

    def variational(x, encoder, decoder):
        mean, spread = encoder(x).chunk(2, -1)
        return decoder(functional.normalize(mean) + torch.exp(0.5 * spread).clamp(max=1.2)) - x.std(-1, keepdim=True)

    stem = nn.Sequential(nn.Conv2d(2, 3, 3, stride=2, padding=1), nn.MaxPool2d(3, 2, 1))
    block = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1, groups=3), nn.SiLU(), nn.Conv2d(3, 3, 1))
    signal = nn.Sequential(nn.Conv1d(2, 3, 3, dilation=2), nn.InstanceNorm1d(3), nn.ELU(), nn.AvgPool1d(2))
    dense = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.GELU(), nn.Linear(5, 4), nn.Softplus())
    convolutions = nn.Sequential(
        *[nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.AvgPool2d(2), nn.BatchNorm2d(3)],
        *[nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 2)],
    )
    decoder = nn.Sequential(
        *[nn.ReLU6(), nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(1, 2), nn.Hardswish()],
        *[nn.ConvTranspose2d(2, 2, 2, 2), nn.PReLU(), nn.Upsample(scale_factor=2, mode="bilinear")],
    )
    layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    return {
        "cnn": (convolutions, normal(2, 1, 8, 8)),
        "decoder": (decoder, normal(1, 2, 4, 4)),
        "residual": (Wrapped(residual, stem=stem, block=block, head=nn.Linear(6, 2)), normal(2, 2, 11, 11)),
        "signal": (signal, normal(1, 2, 12)),
        "dense": (dense, normal(2, 3)),
        "autoencoder": (Wrapped(variational, encoder=nn.Linear(3, 4), decoder=nn.Linear(2, 3)), normal(2, 3)),
        "rnn": last(nn.RNN),
        "lstm_cell": (Wrapped(stepped, cell=nn.LSTMCell(3, 4)), normal(2, 2, 3)),
        "lstm": last(nn.LSTM),
        "deep_lstm": last(nn.LSTM, num_layers=2, bidirectional=True),
        "gru": last(nn.GRU),
        "transformer": (Wrapped(lambda x, layer: layer(x), layer=layer), normal(2, 3, 4)),
        "attention": (
            Wrapped(attending, embedding=nn.Embedding(7, 4), query=nn.Linear(4, 12)),
            torch.randint(7, (2, 3)),
        ),
    }


MODELS = "cnn decoder residual signal dense autoencoder rnn lstm_cell lstm deep_lstm gru transformer attention"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])
@pytest.mark.parametrize("name", MODELS.split())
def test_what_pytorch_exports_runs_and_has_its_gradient(tmp_path, name, dynamo):
    torch = pytest.importorskip("torch", reason="PyTorch is in the dependency group `benchmark`")
    pytest.importorskip("onnxscript", reason="PyTorch's default exporter needs it")
    torch.manual_seed(0)
    network, x = torch_models(torch)[name]
    for key, values in network.eval().state_dict().items():  # Equal ones would be stored once.
        values += 0.3 * torch.rand(values.shape) if "num_batches" not in key else 0
    torch.onnx.export(network, (x,), tmp_path / "network.onnx", dynamo=dynamo, verbose=False)
    weights, forward = nablam.from_onnx(tmp_path / "network.onnx", named=True)
    expected = network(own := x.clone().requires_grad_(x.is_floating_point()))
    expected.backward(cotangent := torch.randn(expected.shape))
    if own.requires_grad:
        y, (slopes, by_x) = nablam.vjp(forward, (0, 1))(weights, x, cotangent)
        np.testing.assert_allclose(by_x, own.grad, atol=1e-4)
    else:
        y, slopes = nablam.vjp(forward)(weights, cotangent, x)
    np.testing.assert_allclose(y, expected.detach(), atol=1e-5)
    parameters = dict(network.named_parameters())
    fused = {"0.weight", "0.bias"} if name in ("cnn", "dense") else set()  # With the normalisation that follows.
    if dynamo and name in ("rnn", "lstm_cell"):  # What the zero state adds to the first step is a weight of its own.
        fused = {key for key in parameters if "bias_hh" in key}
    if not fused:  # An exporter may rename and rearrange them.
        ours, theirs = slopes.values(), [parameter.grad for parameter in parameters.values()]
        np.testing.assert_allclose(*[np.sort(np.hstack([*map(np.ravel, each)])) for each in (ours, theirs)], atol=1e-4)
    for key in {*slopes} & {*parameters} - fused:
        np.testing.assert_allclose(slopes[key], parameters[key].grad, atol=1e-4, err_msg=key)
    assert not any("running" in key for key in weights)
