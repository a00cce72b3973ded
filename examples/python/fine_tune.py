"""A network that scikit-learn has trained on digits is read from ONNX, and fine-tuned on digits that have moved."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import nablam

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
network (double[batch, 64] images) => (double[batch, 10] log_chances) {
    hidden = Gemm(images, w1, b1)
    active = Relu(hidden)
    scores = Gemm(active, w2, b2)
    log_chances = LogSoftmax(scores)
}
"""

LOSS = """
let loss weights images labels =
  let log_chances = forward weights images in
  -sum (Array.mapi (fun i label -> log_chances.(i).(label)) labels) / float (Array.length labels)
"""
BATCH = 25


def export(images, labels, path):
    with warnings.catch_warnings(action="ignore"):  # A hundred epochs are enough, if not for convergence.
        network = MLPClassifier([32], learning_rate_init=0.01, max_iter=100, random_state=0).fit(images, labels)
    model = onnx.parser.parse_model(GRAPH)
    for name, values in zip(["w1", "w2", "b1", "b2"], network.coefs_ + network.intercepts_, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


def moved(images):
    """Each image one pixel to the right, in batches."""
    shifted = np.roll(images.reshape(-1, 8, 8), 1, axis=2)
    return shifted[: len(images) // BATCH * BATCH].reshape(-1, BATCH, 64)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["c", "interp"], default="c")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    images, labels = load_digits(return_X_y=True)
    images, unseen, labels, answers = train_test_split(images / 16, labels, test_size=450, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        export(images, labels, Path(folder, "digits.onnx"))
        path = Path(folder, "digits.onnx")
        weights, forward = nablam.from_onnx(path, options.backend, dims={"batch": BATCH}, named=True)

    def accuracy():
        return np.mean(np.concatenate([forward(weights, batch).argmax(axis=1) for batch in moved(unseen)]) == answers)

    print(f"before: {accuracy():.1%} of the moved images are read correctly")
    gradient = nablam.grad(nablam.compile(forward.source + LOSS, options.backend).loss)
    for index, batch in track([*enumerate(moved(images))] * options.epochs, description="fine-tuning"):
        slopes = gradient(weights, batch, labels[index * BATCH : (index + 1) * BATCH])
        weights = {name: weight - 0.1 * slopes[name] for name, weight in weights.items()}
    print(f"after: {accuracy():.1%}")


if __name__ == "__main__":
    main()
