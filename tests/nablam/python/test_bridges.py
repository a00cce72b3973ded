"""Against the real libraries, each of which is skipped where it is not installed."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

import nablam

pytestmark = pytest.mark.slow


def library(name):
    return pytest.importorskip(name, reason=f"`{name}` is in the dependency group `benchmark`")


def cell(parameters, x, steps=2):
    for _ in range(steps):
        x = np.tanh(parameters["w"] @ x + parameters["b"][0] - parameters["b"][1])
    return x, x.sum() ** 2, x.argmax()


def values():
    normal = np.random.default_rng(0).normal
    return normal(size=(2, 2)), normal(size=2), normal(size=2), normal(size=2)


def test_pytorch_checks_the_first_and_second_derivatives():
    torch, layer = library("torch"), nablam.to_torch(cell)
    tensors = [torch.tensor(value, requires_grad=True) for value in values()]

    def f(w, b, c, x):
        return layer({"w": w, "b": [b, c]}, x, steps=3)[:2]

    assert torch.autograd.gradcheck(f, tensors) and torch.autograd.gradgradcheck(f, tensors)


def test_a_nablam_function_of_a_tree_is_a_layer_in_pytorch():
    torch = library("torch")
    m = nablam.compile(
        "type t = Leaf of float | Node of t * t\n"
        "let rec size k = function Leaf x -> k * x * x | Node (l, r) -> size k l + size k r"
    )
    k, x = torch.tensor(2.0, requires_grad=True), torch.tensor(3.0, requires_grad=True)
    y = nablam.to_torch(m.size)(k, m.Node(m.Leaf(x), m.Leaf(1.0)))
    y.backward()
    assert (y.item(), y.dtype, k.grad.item(), x.grad.item()) == (20, torch.float32, 10, 12)


def test_jax_differentiates_compiles_and_maps_it():
    jax = library("jax")

    def native(parameters, x):
        for _ in range(2):
            x = jax.numpy.tanh(parameters["w"] @ x + parameters["b"][0] - parameters["b"][1])
        return x, x.sum() ** 2, x.argmax()

    def results(f):
        w, b, c, x = map(jax.numpy.asarray, values())
        loss, xs = lambda p, x: f(p, x)[0][0] * f(p, x)[1], jax.numpy.stack([x, 2 * x, -x])
        each = jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1)), (None, 0)))({"w": w, "b": [b, c]}, xs)
        second = jax.grad(lambda x: jax.grad(loss, 1)({"w": w, "b": [b, c]}, x).sum())(x)
        return jax.tree.leaves([each, second, jax.jit(f)({"w": w, "b": [b, c]}, x)])

    for ours, theirs in zip(results(nablam.to_jax(cell)), results(native), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6)


def test_jax_needs_no_trial_run_for_a_float():
    jax = library("jax")
    f = nablam.to_jax(lambda a: np.linalg.solve(a, np.ones(2)).sum())
    assert jax.jit(jax.grad(f))(2 * jax.numpy.eye(2)).tolist() == [[-0.25] * 2] * 2


def test_jax_differentiates_by_a_python_float_to_any_order():
    jax = library("jax")
    f = nablam.to_jax(lambda x: x**4)
    assert [(f := jax.grad(f))(3.0) for _ in range(3)] == [108, 108, 72]


def test_the_trial_run_has_the_values_that_jax_knows():
    jax = library("jax")
    f = nablam.to_jax(lambda x: x[x > 0] ** 2)
    assert jax.grad(lambda x: f(x).sum())(jax.numpy.array([3.0, -2.0])).tolist() == [6, 0]


def test_a_traced_matrix_can_be_solved_in_the_trial_run():
    jax = library("jax")
    f = nablam.to_jax(lambda a: np.linalg.solve(a, np.ones(2)))
    assert jax.jit(f)(2 * jax.numpy.eye(2)).tolist() == [0.5, 0.5]
    g = nablam.to_jax(lambda x: np.linalg.inv(np.outer(x, x)))
    with pytest.raises(nablam.Error, match="Pass `like`"):
        jax.jit(g)(jax.numpy.ones(2))


def weighted(x, weights, chosen):
    return (x * weights)[chosen].sum()


def test_pytorch_goes_backward_with_the_constants_that_went_forward():
    torch = library("torch")
    x, weights, chosen = torch.ones(2, requires_grad=True), np.array([2.0, 3.0]), torch.tensor([0])
    y = nablam.to_torch(weighted)(x, weights, chosen)
    weights[:], chosen[:] = 7, 1
    y.backward()
    assert x.grad.tolist() == [2, 0]


def test_jax_goes_backward_with_the_constants_that_went_forward():
    jax, weights, chosen = library("jax"), np.array([2.0, 3.0], np.float32), np.array([0], np.int32)
    _, back = jax.vjp(lambda x: nablam.to_jax(weighted)(x, weights, chosen), jax.numpy.ones(2))
    weights[:], chosen[:] = 7, 1
    assert back(1.0)[0].tolist() == [2, 0]


def test_a_backpropagator_keeps_a_copy_of_a_tensor():
    x = library("torch").ones(2)
    _, back = nablam.pullback(lambda x: x @ x)(x)
    x *= 5
    assert back(1.0).tolist() == [2, 2]


def test_a_dask_cluster_sums_gradients_over_chunks():
    library("distributed")
    from sklearn.linear_model import LogisticRegression

    example = ROOT / "examples/python/cluster.py"
    printed = subprocess.check_output([sys.executable, example], text=True, timeout=300)
    features, labels = map(np.concatenate, zip(*map(runpy.run_path(str(example))["chunk"], range(4)), strict=True))
    expected = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-8).fit(features, labels).coef_[0]
    assert [*map(float, re.findall(r"-?\d\.\d+", printed))] == pytest.approx(expected, abs=2e-3)


def test_joblib_sends_a_function_with_its_helper():
    joblib, table = library("joblib"), np.array([1.0, 2.0])

    def helper(x):
        return x * x * table

    slope = nablam.grad(lambda x: helper(x).sum())
    assert joblib.Parallel(2)(joblib.delayed(slope)(x) for x in (1.0, 2.0)) == [6, 12]
