"""The primitives on ints and floats, with their slopes."""

import math
import operator
from collections.abc import Callable

from nablam.lang.primitives import arithmetic as a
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


_NUMBERS = "'n -> 'n -> 'n"

ROWS = [
    # Arithmetic that is overloaded. After `anf` these rows are for ints alone.
    Primitive("+", _NUMBERS, lambda x, y: a.wrap(x + y), on_floats="+.", noun="add", c="{0} + {1}"),
    Primitive("-", _NUMBERS, lambda x, y: a.wrap(x - y), on_floats="-.", noun="sub", c="{0} - {1}"),
    Primitive("*", _NUMBERS, lambda x, y: a.wrap(x * y), on_floats="*.", noun="mul", c="{0} * {1}"),
    Primitive("/", _NUMBERS, a.quotient, effect=Effect.FAILS, on_floats="/.", noun="div", c="quotient({at}, {0}, {1})"),
    Primitive("~-", "'n -> 'n", lambda x: a.wrap(-x), on_floats="~-.", noun="neg", c="-{0}"),
    Primitive("abs", "'n -> 'n", lambda x: a.wrap(abs(x)), on_floats="abs_float", c="{0} < 0 ? -{0} : {0}"),
    Primitive("min", _NUMBERS, min, on_floats="min.", c="{0} < {1} ? {0} : {1}"),
    Primitive("max", _NUMBERS, max, on_floats="max.", c="{0} > {1} ? {0} : {1}"),
    Primitive(
        "mod", "int -> int -> int", a.remainder, effect=Effect.FAILS, noun="remainder", c="modulo({at}, {0}, {1})"
    ),
    # Floats.
    _binary("+.", operator.add, "1.0", "1.0", "add", c="{0} + {1}"),
    _binary("-.", operator.sub, "1.0", "-1.0", "sub", c="{0} - {1}"),
    _binary("*.", operator.mul, "b", "a", "mul", c="{0} * {1}"),
    _binary("/.", a.divide, "1.0 / b", "-y / b", "div", c="{0} / {1}"),
    _binary("**", a.power, "times b (a ** (b - 1.0))", "times y (log a)", "pow", c="pow({0}, {1})"),
    _binary("times", a.times, "b", "a"),
    _binary("min.", a.smaller, _share("a", ">", "b"), _share("b", ">", "a"), "min", c="smaller({0}, {1})"),
    _binary("max.", a.larger, _share("a", "<", "b"), _share("b", "<", "a"), "max", c="larger({0}, {1})"),
    _binary("atan2", math.atan2, "b / hypot a b / hypot a b", "-a / hypot a b / hypot a b"),
    _binary("hypot", math.hypot, "times a (1.0 / y)", "times b (1.0 / y)"),
    _unary("~-.", operator.neg, "-1.0", "neg", c="-{0}"),
    _unary("abs_float", abs, "if x > 0.0 then 1.0 else if x < 0.0 then -1.0 else 0.0", "abs", c="fabs({0})"),
    _unary("sin", a.total(math.sin), "cos x"),
    _unary("cos", a.total(math.cos), "-(sin x)"),
    _unary("tan", a.total(math.tan), "1.0 + y * y"),
    _unary("asin", a.total(math.asin), "1.0 / sqrt ((1.0 - x) * (1.0 + x))"),
    _unary("acos", a.total(math.acos), "-1.0 / sqrt ((1.0 - x) * (1.0 + x))"),
    _unary("atan", math.atan, "1.0 / (1.0 + x * x)"),
    _unary("sinh", a.total(math.sinh, lambda x: math.copysign(math.inf, x)), "cosh x"),
    _unary("cosh", a.total(math.cosh, _infinite), "sinh x"),
    _unary("tanh", math.tanh, "1.0 - y * y"),
    _unary("exp", a.total(math.exp, _infinite), "y"),
    _unary("expm1", a.total(math.expm1, _infinite), "exp x"),
    _unary("log", a.total(math.log, lambda x: -math.inf if x == 0 else math.nan), "1.0 / x"),
    _unary("log1p", a.total(math.log1p, lambda x: -math.inf if x == -1 else math.nan), "1.0 / (1.0 + x)"),
    _unary("sqrt", a.total(math.sqrt), "0.5 / abs y"),
    # With no partials, the result is a constant to every derivative.
    Primitive("floor", "float -> float", a.rounding(math.floor), c="floor({0})"),
    Primitive("ceil", "float -> float", a.rounding(math.ceil), c="ceil({0})"),
    Primitive("float_of_int", "int -> float", float, noun="float", c="(double){0}"),
    Primitive("int_of_float", "float -> int", a.truncate, effect=Effect.FAILS, noun="int", c="int_of_float({at}, {0})"),
]
