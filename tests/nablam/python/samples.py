"""Functions that test_translated.py runs twice: as Python, and with each `@translate` as `@nablam.function`.

The name of a parameter says what it is given: x, y, z floats; i, j ints; n a small count; v, w vectors; m a matrix.
"""

import math
from math import pi

import numpy as np

translate = globals().get("translate", lambda f: f)
SCALE, OFFSETS = 3, (0.5, -2)


@translate
def ints(i, j):
    return i + j, i - j, i * j, -i, abs(i), i / j, i // j, i % j, i**2, 2**-3, min(i, j), max(i, j, 0), -(2**2)


@translate
def floats(x, y):
    return x + y * x - y, x - (y - x), x / y / 2, x // y, x % y, -(x**2), -(+x), min(x, y), max(x, y), abs(x)


@translate
def mixed(x, i):
    return x + i, i * x, i / 4, x // 2, i % 2.5, x**i, i < x, i == x, (x > 0) * x, int(x), float(i), 1e300 % 7.0


@translate
def powers(x, y):
    return abs(x) ** y, math.pow(abs(x), 2), 10**-SCALE, SCALE * pi + OFFSETS[1]


@translate
def total_math(x, y):
    rounded = math.floor(x), math.ceil(x), math.trunc(x), math.floor(math.log10(1000)), math.log2(8)
    tests = math.isnan(x), math.isinf(x), math.isfinite(x), bool(x), not y
    return rounded, tests, math.atan2(x, y), math.hypot(x, y), math.copysign(x, y), math.tanh(x), math.atan(x), math.e


@translate
def partial_math(x, n):
    if n == 0:
        return math.sqrt(x) + math.log1p(x)
    elif n == 1:
        return math.log(x) + math.log(x, 3) + math.lgamma(x)
    elif n == 2:
        return math.exp(200 * x) + math.expm1(x)
    elif n == 3:
        return math.asin(x) - math.acos(x)
    return math.sin(x) * math.cos(x) + math.tan(x) + math.sinh(x) / math.cosh(x)


@translate
def conditions(x, y, i):
    if (i and not 0 < x <= y < 4) or x == y:
        return 1 if x or i else 2.5
    both = x > 0 and y > 0
    return both * 2


@translate
def retyped(i, n):
    h = i
    for _ in range(n):
        h = (h * 6364136223 + 1) % 1000003
    h = h / 1000003
    h = (h, [h])
    return h


@translate
def ranges(i, j, n):
    total = 0
    for k in range(i, j):
        total += k
    for k in range(j, i, -1):
        total = 2 * total - k
    for k in range(i, j, n - 2):
        k *= 3
        total -= k
    for k in range(i):
        i += k
    return total, i


@translate
def jumps(v, x):
    total = 0
    for item in v:
        if item < 0:
            if item < -3:
                break
            total += 1
            if x > 0:
                continue
        elif item > 4:
            return -total
        total += item
    return total


@translate
def search(m, x):
    for i in range(len(m)):
        j = 0
        while True:
            if j == m.shape[1]:
                break
            if m[i, j] > x:
                return i, j, m[i][j]
            j += 1
    return -1, -1, 0


@translate
def collatz(n):
    n, steps = n + 1, 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


@translate
def assigned_in_branches(x):
    if x > 0:
        y = 1
        z = y + 1
    else:
        y = z = x
    return y, z


@translate
def indexing(v, i):
    v[i] += 1
    v[0], v[-1] = v[-1], v[0]
    alias = v
    alias[1] = 7
    return v, v[i], v.copy(), sum(v), min(v), max(x * x for x in v)


@translate
def arrays(n, x):
    a, b, rows = [x] * n, np.zeros(n + 1), [[0.0] * 2] * 2
    rows[0][1] = x
    grid = np.ones((2, 3))
    grid[1, 2] = x
    for i in range(n):
        b[i + 1] = b[i] + a[i] * i
    p, q = [1, x]
    return a, b, rows, np.array(grid), np.zeros_like(b), [[i * j for j in range(2)] for i in range(n + 1)], p + q


@translate
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@translate
def is_even(n):
    return n == 0 or is_odd(n - 1)


@translate
def is_odd(n):
    return n != 0 and is_even(n - 1)


@translate
def subsets(n):
    return 1 + sum(subsets(k) for k in range(n))


@translate
def _power(x, n=2):
    if n == 0:
        return 1
    return x * _power(x, n - 1)


@translate
def _twice(f, x):
    return f(f(x))


@translate
def _compose(f, g):
    return lambda x: f(g(x))


@translate
def calls(x, n):
    pick = math.sin if x > 0 else lambda t: t * n
    swapped = _twice(lambda p: (p[1], p[0] + 1), (x, x))
    return _power(x, n), [1, 2, 3, 4, 5][_power(2)], _twice(_power, n), _compose(pick, abs)(x), swapped


@translate
def _continued(n, k):
    return k(1) if n == 0 else _continued(n - 1, lambda r: k(n * r))


@translate
def continuations(n, x):
    return _continued(n, lambda r: r * x)


@translate
def closures(x, n):
    count = 0

    def tick(by):
        nonlocal count, x
        count += 1
        x = x * by
        return count

    def down(k):
        return 0 if k == 0 else tick(0.5) + up(k - 1)

    def up(k):
        return down(k) * 2

    def unused(what):
        return what + 1

    return count + up(n) + count, x, 0 < tick(2) < tick(2), count


@translate
def late_binding(n, x):
    last = lambda: -1  # noqa: E731
    for i in range(n):
        if i == 1:
            last = lambda: i  # noqa: B023, E731
    scale = lambda t: t * x  # noqa: E731
    x = x + 1
    return last(), scale(2), [f() for f in [lambda: k for k in range(3)]]  # noqa: B023


@translate
def order(v):
    k = 0

    def step():
        nonlocal k
        k += 1
        return k

    v[step()] = step()
    v[step() - 3] += k
    k += step()
    k = 0
    v[k] = step()
    return v, k


@translate
def procedure(v, x):
    """Returns nothing."""
    assert x > -4, "too small"
    if x > 0:
        return
    v[0] = x


@translate
def names(x, y):
    X, then, _, θ, Δ, divide, sin = x, y, 1, 2, 3, 4, 5
    fun: float = X + then
    return fun / divide + _ + θ * Δ + math.sin(sin)
