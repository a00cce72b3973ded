"""Fit a bouncing ball to measured heights, through an adaptive ODE solver with events that is plain NumPy.

How many steps and bounces there are depends on the parameters. bounce.csv is simulated: a ball dropped from 2 m with
drag 0.15 and restitution 0.8, by SciPy's `solve_ivp`, with 1 cm of noise.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares

import nablam


def step(slope, y, h):
    """One step of Bogacki and Shampine's method, and the size of its error."""
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + 3 * h / 4 * k2)
    new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return new, np.max(np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new)) / 72))


def solve(slope, jump, y, times, tolerance=1e-7):
    """The state at each of the times. Where its first entry reaches zero, it jumps."""
    t, h, states = 0.0, 0.01, []
    for end in times:
        while t < end:
            taken = min(h, end - t)
            new, error = step(slope, y, taken)
            if error <= tolerance:
                if new[0] < 0:
                    for _ in range(5):  # Newton's method finds the moment, and so its derivative too.
                        taken -= new[0] / slope(new)[0]
                        new, _ = step(slope, y, taken)
                    new = jump(new)
                t, y = t + taken, new
            if taken == h or error > tolerance:
                h = taken * min(5.0, 0.9 * (tolerance / (error + 1e-15)) ** (1 / 3))
        states.append(y)
    return np.array(states)


def heights(parameters, times):
    start, drag, restitution = parameters

    def slope(y):
        return np.array([y[1], -9.81 - drag * y[1] * abs(y[1])])

    def bounce(y):
        if y[1] > -0.01:
            raise ValueError("the ball has come to rest")
        return np.array([0.0, -restitution * y[1]])

    return solve(slope, bounce, np.array([start, 0.0]), times)[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default=Path(__file__).with_suffix(".csv"), help="times and heights")
    parser.add_argument("--backend", choices=["c", "interp"], default="c")
    parser.add_argument("--plot", default="bounce.png")
    options = parser.parse_args()

    times, measured = np.loadtxt(options.data, delimiter=",", skiprows=1, unpack=True)
    model, guess = nablam.function(heights, backend=options.backend), [measured[0], 0.05, 0.75]
    jacobian = nablam.jacobian(model)
    fit = least_squares(lambda p: model(p, times) - measured, guess, lambda p: jacobian(p, times), bounds=(0, np.inf))
    print("height {:.2f} m, drag {:.2f} per m, restitution {:.2f}".format(*fit.x))

    axes, fine = Figure(layout="tight").subplots(), np.linspace(0, times[-1], 500)
    axes.plot(fine, model(np.array(guess), fine), ":", color="grey", label="first guess")
    axes.plot(fine, model(fit.x, fine), label="fitted")
    axes.plot(times, measured, ".", label="measured")
    axes.set(xlabel="time (s)", ylabel="height (m)")
    axes.legend()
    axes.figure.savefig(options.plot)


if __name__ == "__main__":
    main()
