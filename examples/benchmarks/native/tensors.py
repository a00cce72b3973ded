"""The tasks for JAX and PyTorch, in whole-array operations wherever the task has any.

A task takes a framework and its sizes, and gives its function and its derivative. Both take the task's inputs.
"""

import math
from itertools import permutations
from typing import Any

import numpy


class Jax:
    """Everything is compiled as a whole, loops included."""

    TASKS = "llsq lse det ode kmeans gmm lstm particle saddle pendulum stencil network attention logistic".split()  # noqa: SIM905

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax, self.xp, self.version = jax, jax.numpy, jax.__version__
        self.grad, self.jvp, self.sigmoid, self.logsumexp = jax.grad, jax.jvp, jax.nn.sigmoid, jax.nn.logsumexp
        self.softmax, self.softplus = jax.nn.softmax, jax.nn.softplus

    def fold(self, step: Any, state: Any, items: Any) -> Any:
        """`items` is an array, or a number of turns."""
        items, length = (None, items) if isinstance(items, int) else (items, None)
        return self.jax.lax.scan(lambda state, item: (step(state, item), None), state, items, length)[0]

    def ready(self, function: Any, arrays: list[Any]) -> Any:
        inputs = [self.xp.asarray(array) for array in arrays]
        compiled = self.jax.jit(function).lower(*inputs).compile()
        return lambda: self.jax.block_until_ready(compiled(*inputs))


class PyTorch:
    """Eager. The tasks that are left out are loops over scalars, which would take it many minutes."""

    TASKS = "llsq lse det ode kmeans gmm lstm network attention logistic".split()  # noqa: SIM905

    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float64)
        self.xp, self.version = torch, torch.__version__
        self.sigmoid, self.logsumexp = torch.sigmoid, torch.logsumexp
        self.softmax, self.softplus = torch.softmax, torch.nn.functional.softplus

    def grad(self, function: Any, argnums: tuple[int, ...] = (0,)) -> Any:
        def gradient(*inputs: Any) -> Any:
            nested = any(x.requires_grad for x in inputs)
            leaves = [x if nested or i not in argnums else x.detach().requires_grad_() for i, x in enumerate(inputs)]
            found = self.xp.autograd.grad(function(*leaves), [leaves[i] for i in argnums], create_graph=nested)
            return found if len(found) > 1 else found[0]

        return gradient

    def jvp(self, gradient: Any, inputs: Any, directions: Any) -> Any:
        """A Hessian is symmetric, so a second reverse pass serves."""
        leaf = inputs[0].detach().requires_grad_()
        slope = gradient(leaf)
        return slope.detach(), self.xp.autograd.grad(slope, leaf, directions[0])[0]

    def fold(self, step: Any, state: Any, items: Any) -> Any:
        for item in range(items) if isinstance(items, int) else items:
            state = step(state, item)
        return state

    def ready(self, function: Any, arrays: list[Any]) -> Any:
        inputs = [self.xp.asarray(array) for array in arrays]
        return lambda: function(*inputs)


def llsq(f: Any, n: int, m: int) -> Any:
    def primal(x: Any) -> Any:
        t = f.xp.linspace(-1, 1, n)
        value = f.fold(lambda value, coefficient: value * t + coefficient, f.xp.zeros(n), f.xp.flip(x, (0,)))
        return 0.5 * ((f.xp.sign(t) - value) ** 2).sum()

    return primal, f.grad(primal)


def lse(f: Any, n: int) -> Any:
    return (lambda x: f.logsumexp(x, 0)), f.grad(lambda x: f.logsumexp(x, 0))


def det(f: Any, ell: int) -> Any:
    """The same expansion, with all minors of one size at once. The tables of columns are made beforehand."""
    orders = numpy.array(list(permutations(range(ell))))
    columns = [orders[:: math.factorial(ell - 1 - row), row].reshape(-1, ell - row) for row in range(ell)]
    tables = [(f.xp.asarray(c.copy()), f.xp.asarray((-1.0) ** numpy.arange(c.shape[1]))) for c in columns]

    def primal(a: Any) -> Any:
        minors = None
        for row, (chosen, signs) in reversed(list(enumerate(tables))):
            entries = a[row * ell : (row + 1) * ell][chosen]
            minors = entries if minors is None else (entries * minors.reshape(chosen.shape)) @ signs
        return minors.sum()

    return primal, f.grad(primal)


def ode(f: Any, n: int, s: int) -> Any:
    def primal(x: Any) -> Any:
        h, one = 2 / s, f.xp.ones(1)

        def field(y: Any) -> Any:
            return x * f.xp.concatenate([one, y[:-1]])

        def step(y: Any, _: Any) -> Any:
            k1 = field(y)
            k2 = field(y + h / 2 * k1)
            k3 = field(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * (k2 + k3) + field(y + h * k3))

        return f.fold(step, f.xp.zeros(n), s).sum()

    return primal, f.grad(primal)


def kmeans(f: Any, k: int, n: int, d: int) -> Any:
    def cost(points: Any, centroids: Any) -> Any:
        # A matrix product finds the nearest centroids, and only their distances are differentiated.
        nearest = ((centroids**2).sum(1) - 2 * points @ centroids.T).argmin(1)
        return ((points - centroids[nearest]) ** 2).sum()

    def direction(points: Any, centroids: Any) -> Any:
        slope, curvature = f.jvp(f.grad(lambda c: cost(points, c)), (centroids,), (f.xp.ones_like(centroids),))
        return slope / curvature

    return cost, direction


def gmm(f: Any, d: int, k: int, n: int) -> Any:
    places = numpy.zeros((d, d), dtype=int)  # For each entry of R transposed, its place in (0, exp q, l).
    places[numpy.diag_indices(d)] = 1 + numpy.arange(d)
    places[numpy.triu_indices(d, 1)] = 1 + d + numpy.arange(d * (d - 1) // 2)
    table = f.xp.asarray(places)
    normaliser = (d + 1) * d * math.log(2**-0.5) - d * (d - 1) / 4 * math.log(math.pi)
    normaliser -= sum(math.lgamma((d + 1 - j) / 2) for j in range(d))

    def objective(x: Any, alpha: Any, mu: Any, q: Any, lower: Any) -> Any:
        entries = f.xp.concatenate([f.xp.zeros((k, 1)), f.xp.exp(q), lower], 1)
        z = (x - mu[:, None]) @ entries[:, table]
        likelihood = f.logsumexp((alpha + q.sum(1))[:, None] - 0.5 * (z * z).sum(2), 0).sum()
        prior = k * normaliser - 0.5 * (entries * entries).sum()
        return likelihood - n * (0.5 * d * math.log(2 * math.pi) + f.logsumexp(alpha, 0)) + prior

    return objective, f.grad(objective, (1, 2, 3, 4))


def lstm(f: Any, layers: int, length: int, width: int) -> Any:
    def objective(main: Any, extra: Any, state: Any, sequence: Any) -> Any:
        weights, (scale_in, scale_out, bias_out) = list(main.reshape(2 * layers, 4, width)), extra

        def step(carried: Any, pair: Any) -> Any:
            (states, loss), x, new = carried, scale_in * pair[0], []
            for j in range(layers):
                output, memory = states[2 * j : 2 * j + 2]
                gates = weights[2 * j] * f.xp.stack([x, output, x, output]) + weights[2 * j + 1]
                forget, admit, emit = f.sigmoid(gates[:3])
                memory = forget * memory + admit * f.xp.tanh(gates[3])
                x = emit * f.xp.tanh(memory)
                new += [x, memory]
            logits = scale_out * x + bias_out
            return new, loss + pair[1] @ (f.xp.log(2 + f.xp.exp(logits).sum()) - logits)

        pairs = f.xp.stack([sequence[:-1], sequence[1:]], 1)
        return f.fold(step, (list(state), 0.0), pairs)[1] / ((length - 1) * width)

    return objective, f.grad(objective, (0, 1))


def _argmin(f: Jax, function: Any, start: Any) -> Any:
    """JAX cannot reverse a `while`, so the searches use forward mode."""
    lax, gradient = f.jax.lax, f.jax.jacfwd(function)

    def goes_on(state: Any) -> Any:
        steepness = f.xp.linalg.norm(state[2])
        return (steepness > 1e-5) & (state[3] * steepness > 1e-5)

    def step(state: Any) -> Any:
        here, height, slope, rate, streak = state
        ahead = here - rate * slope
        reached = function(ahead)
        better = (f.xp.where(streak == 9, 2 * rate, rate), (streak + 1) % 10)
        return lax.cond(
            reached < height,
            lambda: (ahead, reached, gradient(ahead), *better),
            lambda: (here, height, slope, rate / 2, 0),
        )

    return lax.while_loop(goes_on, step, (start, function(start), gradient(start), 1e-5, 0))[0]


def particle(f: Jax, w: int) -> Any:
    def potential(p: Any, w: Any) -> Any:
        return sum(f.jax.lax.rsqrt((p[0] - 10) ** 2 + (p[1] - y) ** 2) for y in (10 - w[0], 0))

    def miss(w: Any) -> Any:
        def step(state: Any) -> Any:
            x, y, vx, vy = state
            px, py = f.grad(potential)((x, y), w)
            return x + 0.1 * vx, y + 0.1 * vy, vx - 0.1 * px, vy - 0.1 * py

        x, y, vx, vy = f.jax.lax.while_loop(lambda s: s[1] + 0.1 * s[3] > 0, step, (0.0, 8.0, 0.75, 0.0))
        return (x - y / vy * vx) ** 2

    return None, lambda: _argmin(f, miss, f.xp.full(1, float(w)))


def saddle(f: Jax, at: int) -> Any:
    def solve() -> Any:
        start = f.xp.full(2, float(at))

        def reply(p: Any) -> Any:
            return _argmin(f, lambda q: q @ q - p @ p, start)

        p = _argmin(f, lambda p: p @ p - (reply(p) ** 2).sum(), start)
        return p, reply(p)

    return None, solve


def pendulum(f: Jax, steps: int) -> Any:
    def swing(x: Any) -> Any:
        def step(state: Any, _: Any) -> Any:
            speed = state[1] - 0.001 * gravity * f.xp.sin(state[0])
            return state[0] + 0.001 * speed, speed

        gravity = 9.81 + x[1]
        return f.fold(step, (1 + x[0], 0.0), steps)[0]

    return swing, f.grad(swing)


def stencil(f: Jax, n: int, sweeps: int) -> Any:
    def cell(left: Any, known: Any) -> Any:
        return (known + 0.25 * left,) * 2

    def row(above: Any, rows: Any) -> Any:
        here, below = rows
        known = 0.25 * (above[1:-1] + below[1:-1] + here[2:]) - 0.1 * here[1:-1] ** 2
        return (here.at[1:-1].set(f.jax.lax.scan(cell, here[0], known)[1]),) * 2

    def relax(u: Any) -> Any:
        u = f.fold(lambda u, _: u.at[1:-1].set(f.jax.lax.scan(row, u[0], (u[1:-1], u[2:]))[1]), u, sweeps)
        return (u * u).sum()

    return relax, f.grad(relax)


def network(f: Any, n: int, inputs: int, hidden: int, classes: int) -> Any:
    def loss(x: Any, w1: Any, b1: Any, w2: Any, b2: Any, w3: Any, b3: Any) -> Any:
        logits = f.xp.tanh(f.xp.tanh(x @ w1.T + b1) @ w2.T + b2) @ w3.T + b3
        return (f.logsumexp(logits, 1) - logits[f.xp.arange(n), f.xp.arange(n) % classes]).sum()

    def centred(function: Any) -> Any:
        return lambda x, *weights: function(x, *[0.5 * w - 0.25 for w in weights])

    return centred(loss), centred(f.grad(loss, (1, 2, 3, 4, 5, 6)))


def attention(f: Any, n: int, d: int) -> Any:
    def loss(q: Any, k: Any, v: Any) -> Any:
        return ((f.softmax(q @ k.T / math.sqrt(d), 1) @ v) ** 2).sum()

    return loss, f.grad(loss, (0, 1, 2))


def logistic(f: Any, n: int, d: int) -> Any:
    def loss(w: Any, x: Any, y: Any) -> Any:
        z = x @ (w - 0.5)
        return (f.softplus(z) - y * z).sum()

    return loss, f.grad(loss)
