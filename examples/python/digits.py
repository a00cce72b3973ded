"""A network that is written in Python and differentiated by Nablam learns scikit-learn's 8 by 8 digits."""

import argparse
import math

import matplotlib.figure
import numpy as np
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nablam


@nablam.function
def layer(weights, biases, x):
    out = biases.copy()
    for i in range(len(out)):
        row, total = weights[i], 0.0
        for j in range(len(x)):
            total += row[j] * x[j]
        out[i] += total
    return out


@nablam.function
def logits(parameters, image):
    w1, b1, w2, b2 = parameters
    return layer(w2, b2, [max(z, 0.0) for z in layer(w1, b1, image)])


def loss(parameters, images, labels):
    """The mean cross entropy."""
    total = 0.0
    for k in range(len(images)):
        scores = logits(parameters, images[k])
        peak = max(scores)
        total += peak + math.log(sum(math.exp(score - peak) for score in scores)) - scores[labels[k]]
    return total / len(images)


def classify(parameters, images):
    return [logits(parameters, image) for image in images]


def train(images, labels, epochs, backend, batch=32, hidden=48):
    """The parameters after descent with momentum, and the loss on each batch."""
    rng, gradient = np.random.default_rng(0), nablam.value_and_grad(nablam.function(loss, backend=backend))
    parameters = (rng.normal(0, 0.2, (hidden, 64)), np.zeros(hidden), rng.normal(0, 0.2, (10, hidden)), np.zeros(10))
    velocities, losses = [np.zeros_like(p) for p in parameters], []
    batches = [b for _ in range(epochs) for b in np.array_split(rng.permutation(len(images)), len(images) // batch)]
    for step, chosen in enumerate(track(batches, description="training")):
        value, slopes = gradient(parameters, images[chosen], labels[chosen])
        losses.append(value)
        for parameter, velocity, slope in zip(parameters, velocities, slopes, strict=True):
            velocity[:] = 0.9 * velocity + slope
            parameter -= 0.15 * (1 - step / len(batches)) * velocity
    return parameters, losses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["c", "interp"], default="c")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--plot", default="loss.png", help="where to draw the loss")
    options = parser.parse_args()

    images, labels = load_digits(return_X_y=True)
    images, unseen, labels, answers = train_test_split(images / 16, labels, test_size=0.25, random_state=0)
    parameters, losses = train(images, labels, options.epochs, options.backend)
    right = nablam.function(classify, backend=options.backend)(parameters, unseen).argmax(axis=1) == answers
    print(f"{right.mean():.1%} of {len(right)} unseen images are read correctly")

    figure = matplotlib.figure.Figure(layout="tight")
    figure.subplots(subplot_kw={"xlabel": "batch", "ylabel": "cross entropy"}).semilogy(losses)
    figure.savefig(options.plot)
    print(f"the loss is drawn in {options.plot}")


if __name__ == "__main__":
    main()
