"""A logistic regression whose gradient is summed over chunks of data, on a local Dask cluster."""

import numpy as np
import scipy.optimize
from dask.distributed import Client, LocalCluster

import nablam

TRUTH = np.array([1.5, -2.0, 0.5])


def loss(weights, features, labels):
    scores = features @ weights
    return np.sum(np.logaddexp(0, scores) - labels * scores)


def chunk(seed, size=500):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(size, len(TRUTH)))
    return features, rng.random(size) < 1 / (1 + np.exp(-features @ TRUTH))


def main():
    gradient = nablam.value_and_grad(loss)
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with local, Client(local) as client:
        features, labels = zip(*[client.scatter([*chunk(seed)]) for seed in range(4)], strict=True)

        def total(weights):
            values, slopes = zip(*client.gather(client.map(gradient, [weights] * 4, features, labels)), strict=True)
            return sum(values), sum(slopes)

        found = scipy.optimize.minimize(total, np.zeros(len(TRUTH)), jac=True, method="L-BFGS-B")
    print("weights", *[f"{weight:.3f}" for weight in found.x])


if __name__ == "__main__":
    main()
