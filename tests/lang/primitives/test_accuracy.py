"""Every function of floats against mpmath: value, slopes and second derivatives, over the whole range of floats."""

import math
import random
import re
import sys
from fractions import Fraction
from functools import cache
from itertools import product

import mpmath
import pytest
from mpmath import cos, cosh, exp, hypot, log, mpf, pi, psi, sech, sign, sin, sinh, sqrt, tan, tanh
from support import stage

from nablam.cli.verify import outcome, same_line
from nablam.lang.primitives import PRIMITIVES
from nablam.runtime.machine import MAX_DEPTH

ULPS = 8
SMALLEST, LARGEST = sys.float_info.min, sys.float_info.max


def bell(x):
    return 2 / sqrt(pi) * exp(-x * x)


def logistic(x):
    return 1 / (1 + exp(-x))


def rise(x):
    return sech(x / 2) ** 2 / 4


def polygamma(n, x):
    """mpmath would count its way up from a large negative x."""
    if x > -50:
        return psi(n, x)
    cot = mpmath.cospi(x) / mpmath.sinpi(x)
    return (-1) ** n * psi(n, 1 - x) - pi ** (n + 1) * [cot, -1 - cot**2, 2 * cot * (1 + cot**2)][n]


def hypot_form(a, b):
    h = hypot(a, b)
    return h, a / h, b / h, b * b / h**3, -a * b / h**3, a * a / h**3


def atan2_form(a, b):
    q = a * a + b * b
    return mpmath.atan2(a, b), b / q, -a / q, -2 * a * b / q**2, (a - b) * (a + b) / q**2, 2 * a * b / q**2


def power_form(a, b):
    y, by_b = a**b, log(a) if a > 0 else mpmath.nan
    return y, b * y / a, y * by_b, b * (b - 1) * y / a**2, y / a * (1 + b * by_b), y * by_b**2


def remainder_form(a, b):
    whole = int(Fraction(float(a)) / Fraction(float(b)))
    return mpf(float(Fraction(float(a)) - whole * Fraction(float(b)))), 1, -mpf(whole), 0, 0, 0


def logsumexp_form(a, b):
    bend = rise(a - b)
    return max(a, b) + mpmath.log1p(exp(-abs(a - b))), logistic(a - b), logistic(b - a), bend, -bend, bend


def softmax_form(a, b):
    bend = -rise(a - b) * tanh((a - b) / 2)
    return logistic(a - b), rise(a - b), -rise(a - b), bend, -bend, bend


def log_softmax_form(a, b):
    bend = -rise(a - b)
    return -mpmath.log1p(exp(b - a)), logistic(b - a), -logistic(b - a), bend, -bend, bend


# The value, the slope and the second derivative.
UNARY = {
    "-. a": lambda x: (-x, -1, 0),
    "abs_float a": lambda x: (abs(x), sign(x), 0),
    "floor a": lambda x: (mpmath.floor(x), 0, 0),
    "ceil a": lambda x: (mpmath.ceil(x), 0, 0),
    "relu a": lambda x: (max(x, 0), int(x > 0), 0),
    "sin a": lambda x: (sin(x), cos(x), -sin(x)),
    "cos a": lambda x: (cos(x), -sin(x), -cos(x)),
    "tan a": lambda x: (tan(x), cos(x) ** -2, 2 * tan(x) / cos(x) ** 2),
    "asin a": lambda x: (mpmath.asin(x), (1 - x * x) ** -0.5, x * (1 - x * x) ** -1.5),
    "acos a": lambda x: (mpmath.acos(x), -((1 - x * x) ** -0.5), -x * (1 - x * x) ** -1.5),
    "atan a": lambda x: (mpmath.atan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
    "sinh a": lambda x: (sinh(x), cosh(x), sinh(x)),
    "cosh a": lambda x: (cosh(x), sinh(x), cosh(x)),
    "tanh a": lambda x: (tanh(x), sech(x) ** 2, -2 * tanh(x) * sech(x) ** 2),
    "asinh a": lambda x: (mpmath.asinh(x), (1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5),
    "acosh a": lambda x: (mpmath.acosh(x), (x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5),
    "atanh a": lambda x: (mpmath.atanh(x), 1 / (1 - x * x), 2 * x / (1 - x * x) ** 2),
    "exp a": lambda x: (exp(x), exp(x), exp(x)),
    "expm1 a": lambda x: (mpmath.expm1(x), exp(x), exp(x)),
    "log a": lambda x: (log(x), 1 / x, -1 / x**2),
    "log2 a": lambda x: (log(x, 2), 1 / x / log(2), -1 / x**2 / log(2)),
    "log10 a": lambda x: (log(x, 10), 1 / x / log(10), -1 / x**2 / log(10)),
    "log1p a": lambda x: (mpmath.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2),
    "sqrt a": lambda x: (sqrt(x), x**-0.5 / 2, -(x**-1.5) / 4),
    "erf a": lambda x: (mpmath.erf(x), bell(x), -2 * x * bell(x)),
    "erfc a": lambda x: (mpmath.erfc(max(-99, min(x, 99))), -bell(x), 2 * x * bell(x)),
    "lgamma a": lambda x: (mpmath.loggamma(x).real, polygamma(0, x), polygamma(1, x)),
    "digamma a": lambda x: (polygamma(0, x), polygamma(1, x), polygamma(2, x)),
    "sigmoid a": lambda x: (logistic(x), rise(x), -rise(x) * tanh(x / 2)),
    "softplus a": lambda x: (mpmath.log1p(exp(x)), logistic(x), rise(x)),
    **{
        f"a ** ({p!r})": lambda x, p=p: [power_form(x, mpf(p))[i] for i in (0, 1, 3)]
        for p in (2.0, 3.0, -1.0, 0.5, 2.5, 0.3, 0.999, -1.3)
    },
}
# The value, the slopes by a and by b, and the second derivatives by a a, a b and b b.
BINARY = {
    "a +. b": lambda a, b: (a + b, 1, 1, 0, 0, 0),
    "a -. b": lambda a, b: (a - b, 1, -1, 0, 0, 0),
    "a *. b": lambda a, b: (a * b, b, a, 0, 1, 0),
    "times a b": lambda a, b: (a * b, b, a, 0, 1, 0),
    "a /. b": lambda a, b: (a / b, 1 / b, -a / b**2, 0, -1 / b**2, 2 * a / b**3),
    "min a b": lambda a, b: (min(a, b), (1 + sign(b - a)) / 2, (1 + sign(a - b)) / 2, 0, 0, 0),
    "max a b": lambda a, b: (max(a, b), (1 + sign(a - b)) / 2, (1 + sign(b - a)) / 2, 0, 0, 0),
    "mod_float a b": remainder_form,
    "a ** b": power_form,
    "hypot a b": hypot_form,
    "atan2 a b": atan2_form,
    "norm [|a; b|]": hypot_form,
    "logsumexp [|a; b|]": logsumexp_form,
    "(softmax [|a; b|]).(0)": softmax_form,
    "(log_softmax [|a; b|]).(0)": log_softmax_form,
}
FUNCTIONS = [*UNARY, *BINARY]

# Each mode, and which of a binary function's six numbers it gives.
MODES = {
    "f (a, b)": [0],
    "grad f (a, b)": [1, 2],
    "jacobian f (a, b)": [1, 2],
    "hessian f (a, b)": [3, 4, 4, 5],
    "grad (fun p -> fst (grad f p)) (a, b)": [3, 4],
    "diff (diff (fun a -> f (a, b))) a": [3],
    "derivatives (fun a -> f (a, b)) a 2": [0, 1, 3],
    "derivatives (fun b -> f (a, b)) b 2": [0, 2, 5],
}
PROGRAM = f"""
let chosen (k : int) (a, b) = match k with {" | ".join(f"{k} -> {f}" for k, f in enumerate(FUNCTIONS))} | _ -> 0.0
let report k a b = let f = chosen k in print (flatten ({", ".join(MODES)}))
let () = Array.iter (fun row -> report (truncate row.(0)) row.(1) row.(2)) (read_csv Sys.argv.(1))
"""
LANDMARKS = [1.0, 2.0, 1.4616321449683623, math.pi / 2, math.pi, 0.5040830082644554, 2.4570247382208006]


def draw(rng):
    size = rng.choice(
        [
            2.0 ** rng.uniform(-1074, 1023.99),
            2.0 ** rng.uniform(-1074, 1023.99),
            2.0 ** rng.choice([rng.uniform(-1074, -1015), rng.uniform(1015, 1023.99)]),
            2.0 ** rng.uniform(-30, 10),
            rng.uniform(0, 4),
            rng.uniform(0, 40),
            rng.choice(LANDMARKS) * (1 + rng.uniform(-1, 1) * 2.0 ** -rng.randrange(55)),
        ]
    )
    return rng.choice([size, size, -size])


def truth(function, a, b):
    """The six numbers, or None outside the function's domain."""
    try:
        with mpmath.workprec(250):
            if function in BINARY:
                numbers = BINARY[function](mpf(a), mpf(b))
            else:
                value, slope, bend = UNARY[function](mpf(a))
                numbers = value, slope, 0, bend, 0, 0
    except (ZeroDivisionError, ValueError):
        return None
    return None if any(isinstance(number, mpmath.mpc) for number in numbers) else numbers


@cache
def cases(count):
    rng, found = random.Random(count), []
    for function in FUNCTIONS:
        goal = len(found) + count
        while len(found) < goal:
            a = draw(rng)
            b = rng.choice([draw(rng), draw(rng), a * rng.uniform(-1, 1)])
            if b and (numbers := truth(function, a, b)):
                found.append((function, a, b, numbers))
    return found


def is_normal(number):
    return SMALLEST <= abs(number) <= LARGEST


def scale(function, a, b, numbers, part):
    """What the error in one of the six numbers is measured against, or nothing where the manual makes an exception."""
    if not is_normal(numbers[part]):
        return None
    if part < 3:
        return max(abs(numbers[0]), abs(max(a, b))) if "logsumexp" in function and part == 0 else abs(numbers[part])
    if function in BINARY or "**" in function:
        if not is_normal(a) or (function in BINARY and not is_normal(b)):
            return None
        if function == "a ** b" and not (is_normal(numbers[0]) and is_normal(numbers[1]) and abs(b) > 1e-9):
            return None
        if function == "a ** b" and part == 4:
            return max(abs(numbers[4]), abs(numbers[0] / a))
        if "[|" in function:
            return max(map(abs, numbers[1:] if "softmax" in function else numbers[3:]))
    return abs(numbers[part])


def faults(program, backend, count, folder):
    points = cases(count)
    (folder / "points.csv").write_text("".join(f"{FUNCTIONS.index(f)},{a!r},{b!r}\n" for f, a, b, _ in points))
    printed, error = outcome(program, ["sweep", str(folder / "points.csv")], MAX_DEPTH, backend)
    assert error is None, error
    columns = [(mode, part) for mode, parts in MODES.items() for part in parts]
    for (function, a, b, numbers), line in zip(points, printed.splitlines(), strict=True):
        for (mode, part), got in zip(columns, map(float, line.strip("[|]").split(";")), strict=True):
            size = scale(function, a, b, numbers, part)
            if size and not abs(got - numbers[part]) <= ULPS * math.ulp(float(size)):
                yield function, a, b, mode, part, got, float(numbers[part])


def test_it_covers_every_primitive_with_a_slope():
    words = {word.rstrip(".") for function in FUNCTIONS for word in function.split()}
    assert {
        re.sub(r"[~.]", "", row.name) for row in PRIMITIVES.values() if row.partials and row.name[0] != "_"
    } <= words


def test_a_few_points_in_the_reference_interpreter(tmp_path):
    assert list(faults(stage(PROGRAM, "mono"), "interp", 6, tmp_path)) == []


@pytest.mark.slow
def test_many_points_in_the_last_stage(backend, tmp_path):
    assert list(faults(stage(PROGRAM), backend, 400, tmp_path)) == []


EDGES = [0.0, -0.0, 1.0, -1.0, -2.0, 5e-324, LARGEST, -LARGEST, math.inf, -math.inf, math.nan]


def test_no_primitive_with_a_slope_raises_at_an_edge():
    for row in PRIMITIVES.values():
        for operands in product(EDGES, repeat=len(row.partials)) if row.partials else ():
            assert isinstance(row.run(*operands), float), (row.name, operands)


@pytest.mark.slow
def test_the_back_ends_agree_at_the_edges(c_compiler, tmp_path):
    points = [(k, a, b) for k, f in enumerate(FUNCTIONS) for a in EDGES for b in (EDGES if f in BINARY else [1.0])]
    (tmp_path / "points.csv").write_text("".join(f"{k},{a},{b}\n" for k, a, b in points))
    program, arguments = stage(PROGRAM), ["sweep", str(tmp_path / "points.csv")]
    ours, native = (outcome(program, arguments, MAX_DEPTH, backend).output.splitlines() for backend in ("interp", "c"))
    lines = zip(points, ours, native, strict=True)
    assert [(FUNCTIONS[k], a, b) for (k, a, b), one, other in lines if not same_line(one, other)] == []
