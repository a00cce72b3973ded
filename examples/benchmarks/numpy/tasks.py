"""Each task gives two functions that compute the same value and gradient in 64 bits: Nablam's, and its peer's."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

import nablam

Pair = tuple[Callable[[], Any], Callable[[], Any]]


class Task(NamedTuple):
    title: str
    peer: str
    target: float
    ready: Callable[[], Pair]


def beside_jax(written: Callable[[Any, Any], Callable[..., Any]], *arrays: Any) -> Pair:
    """`written` gives the same function for either library. JAX's arrays are its own already."""
    import jax

    jax.config.update("jax_enable_x64", True)
    ours = nablam.value_and_grad(nablam.function(written(np, scipy.linalg), backend="c", fast_math=True))
    theirs, own = jax.jit(jax.value_and_grad(written(jax.numpy, jax.scipy.linalg))), [*map(jax.numpy.asarray, arrays)]
    return lambda: ours(*arrays), lambda: jax.block_until_ready(theirs(*own))


def rosenbrock() -> Pair:
    def written(np: Any, linalg: Any) -> Callable[..., Any]:
        def rosenbrock(x):
            return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

        return rosenbrock

    return beside_jax(written, np.random.default_rng(0).normal(size=10**6))


def process() -> Pair:
    def written(np: Any, linalg: Any) -> Callable[..., Any]:
        def likelihood(logs, x, y):
            scale, length, noise = np.exp(logs)
            kernel = scale * np.exp(-0.5 * ((x[:, None] - x[None, :]) / length) ** 2) + noise * np.eye(len(x))
            lower = np.linalg.cholesky(kernel)
            alpha = linalg.cho_solve((lower, True), y)
            return -0.5 * y @ alpha - np.sum(np.log(np.diag(lower))) - 0.5 * len(x) * np.log(2 * np.pi)

        return likelihood

    random = np.random.default_rng(0)
    x = random.uniform(-5, 5, 500)
    return beside_jax(written, np.log([1.0, 0.8, 0.1]), x, np.sin(x) + 0.3 * random.normal(size=500))


LOSS = "let loss weights images labels = -sum (Array.map2 (fun row i -> row.(i)) (forward weights images) labels)"


def cnn() -> Pair:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = nn.Sequential(
        *[nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 5), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Flatten(), nn.Linear(256, 10), nn.LogSoftmax(1)],
    ).double()
    images, labels = torch.rand(32, 1, 28, 28).double(), torch.randint(10, (32,))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (images,), Path(folder, "cnn.onnx"), dynamo=False)
        weights, forward = nablam.from_onnx(Path(folder, "cnn.onnx"))
    ours = nablam.value_and_grad(nablam.compile(forward.source + LOSS, backend="c", fast_math=True).loss)

    def theirs() -> Any:
        loss = nn.functional.nll_loss(network(images), labels, reduction="sum")
        return loss.detach(), torch.autograd.grad(loss, [*network.parameters()])

    return lambda: ours(weights, images.numpy(), labels.numpy()), theirs


TASKS = {
    "rosenbrock": Task("Rosenbrock on a million floats, with slices", "JAX", 1.0, rosenbrock),
    "process": Task("a Gaussian process's likelihood, n = 500", "JAX", 1.5, process),
    "cnn": Task("a CNN on 32 images of 28 by 28, from ONNX", "PyTorch", 2.0, cnn),
}
