"""`derivatives` for each row of the table, against Cauchy's integral formula, which needs only the values."""

import cmath
import math

import mpmath
import pytest
from support import counted, output, stage

from nablam.lang.primitives import PRIMITIVES

ORDER, POINT = 6, 0.3
A, B = "(x * x + x)", "(1.5 - x * x * x)"  # Operands whose own higher derivatives are not zero. Near POINT, 0 < A < B.

# Each primitive near those operands, on complex numbers.
COMPLEX = vars(cmath) | {
    "+.": lambda a, b: a + b,
    "-.": lambda a, b: a - b,
    "*.": lambda a, b: a * b,
    "/.": lambda a, b: a / b,
    "**": lambda a, b: a**b,
    "times": lambda a, b: a * b,
    "min.": lambda a, b: a,
    "max.": lambda a, b: b,
    "atan2": lambda a, b: cmath.atan(a / b),
    "hypot": lambda a, b: cmath.sqrt(a * a + b * b),
    "~-.": lambda a: -a,
    "abs_float": lambda a: a,
    "expm1": lambda a: cmath.exp(a) - 1,
    "log1p": lambda a: cmath.log(1 + a),
    "mod_float": lambda a, b: a,
    "sigmoid": lambda a: 1 / (1 + cmath.exp(-a)),
    "log2": lambda a: cmath.log(a, 2),
    "acosh": lambda a: cmath.acosh(a + 1),
    "erf": lambda a: complex(mpmath.erf(a)),
    "erfc": lambda a: complex(mpmath.erfc(a)),
    "lgamma": mpmath.fp.loggamma,
    "digamma": mpmath.fp.digamma,
}
SPELLING = {"min.": "min", "max.": "max", "~-.": "(fun v -> -. v)", "acosh": "(fun v -> acosh (v + 1.0))"}
ROWS = [row for row in PRIMITIVES.values() if row.partials and row.name[0] != "_"]  # The others are their slopes.


def by_cauchy(f, radius=0.15, points=128):
    turns = [cmath.exp(2j * math.pi * j / points) for j in range(points)]
    sums = [sum(f(POINT + radius * turn) / turn**k for turn in turns).real for k in range(ORDER + 1)]
    return [math.factorial(k) * total / points / radius**k for k, total in enumerate(sums)]


def line(row):
    function = SPELLING.get(row.name, row.name if row.name[0].isalpha() else f"( {row.name} )")
    return f";; print (derivatives (fun x -> {function} {' '.join([A, B][: row.arity])}) {POINT} {ORDER})"


@pytest.mark.parametrize(
    "options", [{"until": "mono"}, {"ad": "auto"}, pytest.param({"ad": "tower"}, marks=pytest.mark.slow)], ids=str
)
def test_every_primitive(options):
    printed = output("\n".join(map(line, ROWS)), **options).splitlines()
    for row, series in zip(ROWS, printed, strict=True):
        wanted = by_cauchy(lambda x, row=row: COMPLEX[row.name](*[x * x + x, 1.5 - x**3][: row.arity]))
        assert [*map(float, series.strip("[|]").split(";"))] == pytest.approx(wanted, rel=1e-7, abs=1e-6), row.name


@pytest.mark.parametrize("options", [{"ad": "auto"}, pytest.param({"ad": "tower"}, marks=pytest.mark.slow)], ids=str)
def test_twice_the_order_takes_under_five_times_the_operations(options):
    text = "print (derivatives (fun x -> exp (sin x) / (1.0 + x * x)) 0.5 (int_of_string Sys.argv.(1)))"
    program = stage(text, **options)
    ten, twenty, forty = (counted(program, order)[1]["float_ops"] for order in (10, 20, 40))
    assert 2 < twenty / ten < 5
    assert 2 < forty / twenty < 5
