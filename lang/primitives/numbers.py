"""The primitives on ints and floats, with their slopes."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from nablam.lang.primitives import arithmetic as a
from nablam.lang.primitives import special
from nablam.lang.primitives.row import Effect, Primitive


def _unary(name: str, run: Callable[[float], float], partial: str, noun: str = "", c: str = "") -> Primitive:
    return Primitive(name, "float -> float", run, (partial,), noun=noun, c=c or name + "({0})")


def _binary(
    name: str, run: Callable[[float, float], float], by_a: str, by_b: str, noun: str = "", c: str = ""
) -> Primitive:
    return Primitive(name, "float -> float -> float", run, (by_a, by_b), noun=noun, c=c or name + "({0}, {1})")


def _share(mine: str, loses: str, other: str) -> str:
    return f"if {mine} {loses} {other} then 0.0 else if {mine} = {other} then 0.5 else 1.0"


def _infinite(_: float) -> float:
    return math.inf


def _logarithm(function: Callable[[float], float], pole: float = 0.0) -> Callable[[float], float]:
    return a.total(function, lambda x: -math.inf if x == pole else math.nan)


def _slope_of(name: str, run: Callable[..., float], *partials: str, c: str = "") -> Primitive:
    signature = "float -> " * len(partials) + "float"
    return Primitive(f"_{name}_slope", signature, run, partials, noun=f"{name}_slope", c=c)


_NUMBERS, _INTS = "'n -> 'n -> 'n", "int -> int -> int"
_DIVIDES: dict[str, Any] = {"effect": Effect.FAILS, "raises": "Division_by_zero", "unless": "b <> 0"}

# A power magnifies the rounding of b - 1, so where there is any, the slope comes from y. a + a = a at 0 and infinity.
_LOWER_POWER = "times b (a ** (b - 1.0))"
_BY_BASE = f"if b - 1.0 + 1.0 = b then {_LOWER_POWER} else if a + a = a then {_LOWER_POWER} else b * y / a"
_SQUARES_APART = (
    "4.0 * times ((0.5 * a - 0.5 * b) / hypot a b / hypot a b) ((0.5 * a + 0.5 * b) / hypot a b / hypot a b)"
)

ROWS = [
    # Arithmetic that is overloaded. After `anf` these rows are for ints alone.
    Primitive("+", _NUMBERS, lambda x, y: a.wrap(x + y), on_floats="+.", noun="add", c="{0} + {1}"),
    Primitive("-", _NUMBERS, lambda x, y: a.wrap(x - y), on_floats="-.", noun="sub", c="{0} - {1}"),
    Primitive("*", _NUMBERS, lambda x, y: a.wrap(x * y), on_floats="*.", noun="mul", c="{0} * {1}"),
    Primitive("/", _NUMBERS, a.quotient, on_floats="/.", noun="div", **_DIVIDES, c="quotient({at}, {0}, {1})"),
    Primitive("~-", "'n -> 'n", lambda x: a.wrap(-x), on_floats="~-.", noun="neg", c="-{0}"),
    Primitive("abs", "'n -> 'n", lambda x: a.wrap(abs(x)), on_floats="abs_float", c="{0} < 0 ? -{0} : {0}"),
    Primitive("min", "'d -> 'd -> 'd", min, on_floats="min.", c="{0} < {1} ? {0} : {1}"),
    Primitive("max", "'d -> 'd -> 'd", max, on_floats="max.", c="{0} > {1} ? {0} : {1}"),
    Primitive("mod", _INTS, a.remainder, noun="remainder", **_DIVIDES, c="modulo({at}, {0}, {1})"),
    # Bits. A shift counts modulo 64.
    Primitive("land", _INTS, operator.and_, noun="bits", c="{0} & {1}"),
    Primitive("lor", _INTS, operator.or_, noun="bits", c="{0} | {1}"),
    Primitive("lxor", _INTS, operator.xor, noun="bits", c="{0} ^ {1}"),
    Primitive("lnot", "int -> int", operator.invert, noun="bits", c="~{0}"),
    Primitive("lsl", _INTS, lambda x, n: a.wrap(x << n % 64), noun="bits", c="(Int)((unsigned long){0} << ({1} & 63))"),
    Primitive(
        "lsr", _INTS, lambda x, n: a.wrap(x % 2**64 >> n % 64), noun="bits", c="(Int)((unsigned long){0} >> ({1} & 63))"
    ),
    Primitive("asr", _INTS, lambda x, n: x >> n % 64, noun="bits", c="(Int){0} >> ({1} & 63)"),
    # Floats.
    _binary("+.", operator.add, "1.0", "1.0", "add", c="{0} + {1}"),
    _binary("-.", operator.sub, "1.0", "-1.0", "sub", c="{0} - {1}"),
    _binary("*.", operator.mul, "b", "a", "mul", c="{0} * {1}"),
    _binary("/.", a.divide, "1.0 / b", "-y / b", "div", c="{0} / {1}"),
    _binary("**", a.power, _BY_BASE, "times y (log a)", "pow", c="pow({0}, {1})"),
    _binary("mod_float", a.fmod, "1.0", "-(floor (0.5 + (a - y) / b))", "remainder", c="__builtin_fmod({0}, {1})"),
    _binary("times", a.times, "b", "a"),
    _binary("min.", a.smaller, _share("a", ">", "b"), _share("b", ">", "a"), "min", c="smaller({0}, {1})"),
    _binary("max.", a.larger, _share("a", "<", "b"), _share("b", "<", "a"), "max", c="larger({0}, {1})"),
    _binary("atan2", math.atan2, "_atan2_slope a b", "-(_atan2_slope b a)"),
    _binary("hypot", math.hypot, "_hypot_slope a b", "_hypot_slope b a"),
    _unary("~-.", operator.neg, "-1.0", "neg", c="-{0}"),
    _unary("abs_float", abs, "if x > 0.0 then 1.0 else if x < 0.0 then -1.0 else 0.0", "abs", c="fabs({0})"),
    _unary("sin", a.total(math.sin), "cos x"),
    _unary("cos", a.total(math.cos), "-(sin x)"),
    _unary("tan", a.total(math.tan), "1.0 + y * y"),
    _unary("asin", a.total(math.asin), "_asin_slope x"),
    _unary("acos", a.total(math.acos), "-(_asin_slope x)"),
    _unary("atan", math.atan, "_atan_slope x"),
    _unary("sinh", a.total(math.sinh, lambda x: math.copysign(math.inf, x)), "cosh x"),
    _unary("cosh", a.total(math.cosh, _infinite), "sinh x"),
    _unary("tanh", math.tanh, "_tanh_slope x"),
    _unary("asinh", math.asinh, "1.0 / hypot 1.0 x"),
    _unary("acosh", a.total(math.acosh), "1.0 / (sqrt (x - 1.0) * sqrt (x + 1.0))"),
    _unary(
        "atanh",
        a.total(math.atanh, lambda x: x * math.inf if abs(x) == 1 else math.nan),
        "_asin_slope x * _asin_slope x",
    ),
    _unary("exp", a.total(math.exp, _infinite), "y"),
    _unary("expm1", a.total(math.expm1, _infinite), "exp x"),
    _unary("log", _logarithm(math.log), "1.0 / x"),
    _unary("log2", _logarithm(math.log2), "1.4426950408889634 / x"),
    _unary("log10", _logarithm(math.log10), "0.4342944819032518 / x"),
    _unary("log1p", _logarithm(math.log1p, -1.0), "1.0 / (1.0 + x)"),
    _unary("sqrt", a.total(math.sqrt), "0.5 / abs y"),
    _unary("sigmoid", special.sigmoid, "_sigmoid_slope x"),
    _unary("erf", math.erf, "_erf_slope x"),
    _unary("erfc", math.erfc, "-(_erf_slope x)"),
    _unary("lgamma", special.lgamma, "digamma x"),
    _unary("digamma", partial(special.polygamma, 0.0), "_polygamma 1.0 x", c="polygamma({at}, 0, {0}, true)"),
    _binary(
        "_polygamma",
        special.polygamma,
        "0.0",
        "_polygamma (a + 1.0) b",
        "polygamma",
        c="polygamma({at}, {0}, {1}, false)",
    ),
    # Slopes that are primitives, since the chain rule on their formulas would cancel digits or leave the floats.
    _slope_of("sigmoid", special.sigmoid_slope, "-(y * tanh (0.5 * x))", c="sigmoid_slope({0})"),
    _slope_of("tanh", lambda x: 4 * special.sigmoid_slope(2 * x), "-2.0 * tanh x * y", c="4 * sigmoid_slope(2 * {0})"),
    _slope_of("atan", lambda x: 1.0 / (1.0 + x * x), "-2.0 * times x y * y", c="1 / (1 + {0} * {0})"),
    _slope_of(
        "asin",
        a.total(lambda x: a.divide(1.0, math.sqrt((1.0 - x) * (1.0 + x)))),
        "x * y * y * y",
        c="1 / sqrt((1 - {0}) * (1 + {0}))",
    ),
    _slope_of("erf", special.erf_slope, "-2.0 * times x y", c="erf_slope({0})"),
    _slope_of(
        "hypot",
        special.hypot_slope,
        "times (_hypot_slope b a) (_atan2_slope a b)",
        "-(times y (_atan2_slope a b))",
        c="hypot_slope({0}, {1})",
    ),
    _slope_of(
        "atan2", special.atan2_slope, "-2.0 * times y (_atan2_slope b a)", _SQUARES_APART, c="atan2_slope({0}, {1})"
    ),
    # With no partials, the result is a constant to every derivative.
    Primitive("floor", "float -> float", a.rounding(math.floor), c="floor({0})"),
    Primitive("ceil", "float -> float", a.rounding(math.ceil), c="ceil({0})"),
    Primitive("float_of_int", "int -> float", float, noun="float", c="(double){0}"),
    Primitive("int_of_float", "float -> int", a.truncate, effect=Effect.FAILS, noun="int", c="int_of_float({at}, {0})"),
]
