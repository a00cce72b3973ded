"""The subset against NumPy itself."""

import pickle
import random
import runpy
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import nablam
from nablam.lang import core
from nablam.lang.types import FLOAT, array_of

HEAD = """\
import copy, functools, math
import numpy as np
from scipy import integrate, linalg, special
def f(x, y, v, w, m, q, t, k, n):
"""
CASES = [
    line.replace(";; ", "\n")
    for line in Path(__file__).with_name("numpy_cases.txt").read_text(encoding="utf-8").splitlines()
    if line and line[0] != "#"
]
program = runpy.run_path(str(Path(__file__).with_name("array_programs.py")))["program"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def defined(folder, body):
    path, namespace = folder / "user.py", {}
    path.write_text(HEAD + "".join(f"    {line}\n" for line in body.split("\n")), encoding="utf-8")
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), namespace)
    return namespace["f"]


def arguments(seed, step=0.0):
    """With each float moved by `step` in a fixed direction."""
    rng, along = np.random.default_rng(seed), np.random.default_rng(99)
    x, y, v, w, m, q, t = [rng.normal(size=shape) for shape in [(), (), 4, 4, (3, 4), (3, 3), (2, 3, 4)]]
    floats = [own + step * along.normal(size=own.shape) for own in (x, y, v, w, m, q @ q.T + np.eye(3), t)]
    return [float(floats[0]), float(floats[1]), *floats[2:], rng.integers(0, 3, 5), 3]


def leaves(value):
    if isinstance(value, tuple | dict):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    ragged = isinstance(value, list) and any(isinstance(item, tuple) for item in value)
    return leaves(tuple(value)) if ragged else [np.asarray(np.nan if value is None else value)]


def assert_same(got, expected, kinds=True):
    assert len(leaves(got)) == len(leaves(expected))
    for index, (ours, theirs) in enumerate(zip(leaves(got), leaves(expected), strict=True)):
        assert ours.shape == theirs.shape, index
        assert not kinds or ours.dtype.kind == theirs.dtype.kind or not theirs.shape or not theirs.size, index
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=str(index))


@pytest.mark.parametrize(
    "body", [pytest.param(body, id=body[:40], marks=[pytest.mark.slow] * bool(i % 6)) for i, body in enumerate(CASES)]
)
def test_it_gives_what_numpy_does(tmp_path, body):
    python = defined(tmp_path, body)
    function = nablam.function(python)
    for seed in range(3):
        assert_same(function(*arguments(seed)), python(*arguments(seed)))


def assert_gradient(function, python, seed):
    """Against a central difference of NumPy's own results."""
    given = arguments(seed)
    slopes = nablam.grad(function, tuple(range(7)))(*given)
    along = sum(
        np.vdot(slope, moved - own) for slope, moved, own in zip(slopes, arguments(seed, 1.0), given, strict=False)
    )
    high, low = [python(*arguments(seed, step)) for step in (1e-6, -1e-6)]
    assert along == pytest.approx((high - low) / 2e-6, rel=1e-4, abs=1e-4)


def as_loss(folder, body, seed=0):
    """A float that depends on every finite float that the body returns."""
    results = defined(folder, body)(*arguments(seed))
    picked = [
        i for i, part in enumerate(results) if isinstance(part, np.ndarray | float) and np.asarray(part).dtype == float
    ]
    terms = "".join(f" + np.sum(np.sin(np.nan_to_num(r[{i}], posinf=0, neginf=0)))" for i in picked)
    inner = "".join(f"    {line}\n" for line in body.split("\n"))
    return defined(
        folder,
        f"def results(x, y, v, w, m, q, t, k, n):\n{inner}r = results(x, y, v, w, m, q, t, k, n)\nreturn x{terms}",
    )


@pytest.mark.slow
@pytest.mark.parametrize("body", CASES, ids=lambda body: body[:40])
def test_its_gradient_is_that_of_numpys_results(tmp_path, body):
    python = as_loss(tmp_path, body)
    assert_gradient(nablam.function(python), python, 0)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 1)) for seed in range(60)])
def test_a_random_program_agrees_with_numpy(tmp_path, seed, backend):
    body = program(random.Random(seed), dict(zip("xyvwmqtkn", arguments(seed), strict=True)))
    python = defined(tmp_path, body)
    assert_same(nablam.function(python, backend=backend)(*arguments(seed)), python(*arguments(seed)))
    python = as_loss(tmp_path, body, seed)
    assert_gradient(nablam.function(python, backend=backend), python, seed)


@dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    bias: float

    def __call__(self, x):
        return self.weights @ x + self.bias


Pair = namedtuple("Pair", "left right")


def test_a_gradient_has_the_form_of_its_parameters():
    def loss(parameters, x):
        return parameters["layer"](x).sum() * parameters["pair"].left + sum(np.sum(a**2) for a in parameters["more"])

    layer, x = Layer(np.array([[1.0, 2.0], [3.0, 4.0]]), 0.5), np.array([1.0, -1.0])
    slopes = nablam.grad(loss)({"layer": layer, "pair": Pair(2, (x, 1.0)), "more": [x, 2 * x], "name": "net"}, x)
    assert isinstance(slopes["layer"], Layer) and isinstance(slopes["pair"], Pair) and slopes["name"] == "net"
    assert (slopes["layer"].weights.tolist(), slopes["layer"].bias, slopes["pair"].left) == ([[2, -2], [2, -2]], 4, -1)
    assert [slope.tolist() for slope in slopes["more"]] == [[2, -2], [4, -4]]


def test_an_array_from_outside_is_read_at_each_call():
    data = {"x": np.array([1.0, 2.0])}

    def weighted(k, by=data["x"]):
        return k * data["x"].sum() * by[0]

    slope = nablam.grad(weighted)
    assert slope(1.0) == 3
    data["x"][0] = 3.0
    assert slope(1.0) == 15
    data["x"] = np.ones((2, 2))
    assert slope(1.0) == pickle.loads(pickle.dumps(slope))(1.0) == 12


def test_functions_strings_and_axes_may_be_arguments():
    @nablam.function
    def reduced(a, f, axis, *, how="sum"):
        return f(a).sum(axis) if how == "sum" else f(a).max(axis)

    m = np.arange(6.0).reshape(2, 3)
    assert reduced(m, np.square, 0).tolist() == [9, 17, 29]
    assert reduced(m, lambda a: -a, axis=1, how="max").tolist() == [0, -3]


def test_a_method_is_differentiated_and_sees_its_object():
    class Model:
        def __init__(self):
            self.data, self.scale = np.array([1.0, 2.0]), 2

        def residuals(self, k):
            return self.data - k

        def loss(self, k):
            return self.scale * np.sum(self.residuals(k) ** 2)

    model = Model()
    assert nablam.grad(model.loss)(0.0) == -12
    model.scale = 1
    assert nablam.grad(model.loss)(0.0) == -6


@pytest.mark.slow
def test_a_result_of_unknown_rank_takes_a_cotangent():
    _, slopes = nablam.vjp(lambda m: np.squeeze(2 * m))(np.ones((1, 2)), np.array([1.0, 3.0]))
    assert slopes.tolist() == [[2, 6]]


def test_the_slope_of_a_singular_determinant_is_its_adjugate():
    singular = np.array([[0.0, 1, 2], [0, 3, 4], [0, 5, 7]])
    assert nablam.grad(lambda a: np.linalg.det(a))(singular) == pytest.approx(
        np.array([[1, 0, 0], [3, 0, 0], [-2, 0, 0]])
    )


def test_an_expression_on_whole_arrays_makes_no_array_of_floats():
    @nablam.function
    def distances(a, b):
        return np.sum(np.exp(-((a[:, None] - b[None, ::2]) ** 2)) * b[::2] + 1.0)

    final = distances.stages(np.ones(2), np.ones(2))["final"].ir
    made = [
        b
        for b in core.walk(*final.bodies)
        if b.target.type == array_of(FLOAT) and not isinstance(b.operator, core.Field)
    ]
    assert [binding.operator for binding in made] == [core.Prim("_take_floats")] * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("np.add(k, 0.5, out=k)", "cannot be stored in `out`"),
        ("np.average(m, 1, m[:, :1])", "the weights must have the shape"),
        ("np.bincount(k, v[:1])", "a weight for each number"),
        ("np.searchsorted(v, x, 'after')", "`side` must be"),
        ("np.meshgrid(v, w, indexing='yx')", "`indexing` must be"),
        ("np.diag(t)", "a vector or a matrix"),
        ("np.diag_indices_from(m)", "all of one length"),
        ("np.moveaxis(t, (0, 1), 2)", "a destination for each axis"),
        ("np.asarray_chkfinite(v / 0)", "no inf or nan"),
    ],
)
def test_what_numpy_rejects_is_an_error(tmp_path, body, message):
    python = defined(tmp_path, f"return {body}")
    with pytest.raises((TypeError, ValueError)):
        python(*arguments(0))
    with pytest.raises(nablam.Error, match=message) as caught:
        nablam.function(python)(*arguments(0))
    assert caught.value.span.line == HEAD.count("\n") + 1


@pytest.mark.parametrize("body", ["np.mean(k, dtype=int)", "np.std(k, dtype=int)", "np.block([[[v]], [[w]]])"])
def test_what_would_differ_from_numpy_is_refused(tmp_path, body):
    with pytest.raises(nablam.Error, match="is translated"):
        nablam.function(defined(tmp_path, f"return {body}"))(*arguments(0))


@pytest.mark.parametrize("derivative", [nablam.jvp, nablam.vjp])
@pytest.mark.parametrize(
    ("x", "direction"),
    [
        (np.ones((2, 3)), np.ones((3, 2))),
        ((np.ones(1), np.ones(2)), (np.ones(2), np.ones(1))),
        ([np.ones(1), np.ones(2)], [np.ones(2), np.ones(1)]),
    ],
)
def test_a_direction_with_as_many_floats_in_another_shape_is_an_error(derivative, x, direction):
    product = derivative(lambda a: a)
    assert [np.shape(part) for part in product(x, x)[1]] == [np.shape(part) for part in x]
    with pytest.raises(nablam.Error, match="must have the shape that it has in the"):
        product(x, direction)


def test_a_backpropagator_takes_only_the_shape_of_its_result():
    @nablam.function
    def slopes(m, cotangent):
        return nablam.pullback(lambda a: 2 * a)(m)[1](cotangent)

    assert slopes(np.ones((1, 2)), np.ones((1, 2))).tolist() == [[2, 2]]
    with pytest.raises(nablam.Error, match="must have the shape that it has in the result"):
        slopes(np.ones((1, 2)), np.ones((2, 1)))


def test_functions_that_differ_only_in_a_keyword_default_are_told_apart():
    assert [nablam.grad(lambda x, *, k=k: k * x)(1.0) for k in (2.0, 3.0)] == [2, 3]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("wrap", [nablam.function, nablam.pullback])
def test_an_array_whose_operators_are_not_numpys_is_refused(wrap):
    square = wrap(lambda a: a * a)
    with pytest.raises(TypeError, match="a plain array"):
        square(np.matrix([[1.0, 2.0], [3.0, 4.0]]))
    with pytest.raises(TypeError, match="no masked item"):
        square(np.ma.array([1.0, 2.0], mask=[False, True]))
