"""The table of primitives. Inference, the checker, the simplifier, every AD strategy and the runtime read it."""

import math
import operator
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

from attrs import frozen

from nablam.lang import arithmetic as a
from nablam.lang.literals import quote
from nablam.lang.parser import parse_type
from nablam.lang.types import Type, uncurry


class Effect(IntEnum):
    """What an operation does besides giving a value. From `FAILS` on, it must run even if the value is unused."""

    PURE = 0
    ALLOCATES = 1
    READS = 2
    FAILS = 3
    WRITES = 4
    WORLD = 5


@frozen
class Primitive:
    """One primitive.

    In `signature`, `'n` is a number, `'d` is data, and `'x` is data that a derivative takes as input.
    `run` evaluates a primitive on scalars; the runtime has the ones that need more than that.
    `partials` are Nablam expressions, one for each operand `x`, or `a` and `b`, in which `y` is the result.
    `on_floats` names the row that an overloaded operator becomes at type float.
    `noun` is what dumps call the result.
    `c` is a C expression of the operands `{0}` and `{1}`; `{at}` passes the place to a function that may fail.
    Native code asks the interpreter for a primitive that has none, unless it is about arrays, lists or refs.
    """

    name: str
    signature: str
    run: Callable[..., Any] | None = None
    partials: tuple[str, ...] = ()
    effect: Effect = Effect.PURE
    on_floats: str = ""
    noun: str = ""
    c: str = ""

    @property
    def type(self) -> Type:
        return parse_type(self.signature)

    @property
    def arity(self) -> int:
        return len(uncurry(self.type)[0])

    @property
    def operands(self) -> tuple[str, ...]:
        """The names that `partials` use."""
        return ("x",) if len(self.partials) == 1 else ("a", "b")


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
_COMPARISON = "'d -> 'd -> bool"

_ROWS = [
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
    # Strings.
    Primitive("^", "string -> string -> string", operator.add, noun="text", c="join({at}, {0}, {1})"),
    Primitive("string_of_int", "int -> string", str, noun="text", c="string_of_int({at}, {0})"),
    Primitive("string_of_float", "float -> string", repr, noun="text"),
    Primitive("format_float", "int -> float -> string", a.format_float, effect=Effect.FAILS, noun="text"),
    Primitive("int_of_string", "string -> int", a.int_of_string, effect=Effect.FAILS, noun="int"),
    Primitive("float_of_string", "string -> float", a.float_of_string, effect=Effect.FAILS, noun="float"),
    Primitive("String.quoted", "string -> string", quote, noun="text"),
    Primitive("String.concat", "string -> string list -> string", noun="text", c="concatenate({at}, {0}, {1})"),
    # After `derive` these are for scalars alone.
    Primitive("=", _COMPARISON, operator.eq, noun="equal", c="{0} == {1}"),
    Primitive("<>", _COMPARISON, operator.ne, noun="differ", c="{0} != {1}"),
    Primitive("<", _COMPARISON, operator.lt, noun="less", c="{0} < {1}"),
    Primitive("<=", _COMPARISON, operator.le, noun="at_most", c="{0} <= {1}"),
    Primitive(">", _COMPARISON, operator.gt, noun="greater", c="{0} > {1}"),
    Primitive(">=", _COMPARISON, operator.ge, noun="at_least", c="{0} >= {1}"),
    Primitive("stop_gradient", "'d -> 'd", lambda x: x, noun="constant", c="{0}"),
    # `derive` removes these.
    Primitive("show", "'d -> string"),
    Primitive("print", "'d -> unit", effect=Effect.WORLD),
    Primitive("flatten", "'d -> float array"),
    Primitive("unflatten", "'d -> float array -> 'd"),
    Primitive("map_floats", "(float -> float) -> 'd -> 'd"),
    Primitive("map2_floats", "(float -> float -> float) -> 'd -> 'd -> 'd"),
    # `anf` removes these.
    Primitive("&&", "bool -> bool -> bool"),
    Primitive("||", "bool -> bool -> bool"),
    Primitive("|>", "'a -> ('a -> 'b) -> 'b"),
    Primitive("@@", "('a -> 'b) -> 'a -> 'b"),
    Primitive("assert", "bool -> unit"),
    # Control and state.
    Primitive("not", "bool -> bool", operator.not_, noun="negated", c="!{0}"),
    Primitive("failwith", "string -> 'a", effect=Effect.FAILS, noun="never"),
    Primitive("derivative_error", "string -> 'a", effect=Effect.FAILS, noun="never"),
    Primitive("ref", "'a -> 'a ref", effect=Effect.ALLOCATES, noun="cell"),
    Primitive("!", "'a ref -> 'a", effect=Effect.READS, noun="held"),
    Primitive(":=", "'a ref -> 'a -> unit", effect=Effect.WRITES),
    Primitive("Array.make", "int -> 'a -> 'a array", effect=Effect.FAILS, noun="array"),
    Primitive("Array.of_list", "'a list -> 'a array", effect=Effect.ALLOCATES, noun="array"),
    Primitive("Array.length", "'a array -> int", noun="length"),
    Primitive(".()", "'a array -> int -> 'a", effect=Effect.FAILS, noun="item"),
    Primitive(".()<-", "'a array -> int -> 'a -> unit", effect=Effect.WRITES),
    # The world. `Sys.argv` takes no argument, and gives a new array each time that it is named.
    Primitive("print_string", "string -> unit", effect=Effect.WORLD),
    Primitive("print_endline", "string -> unit", effect=Effect.WORLD),
    Primitive("read_csv", "string -> float array array", effect=Effect.WORLD, noun="rows"),
    Primitive("Sys.time", "unit -> float", effect=Effect.WORLD, noun="seconds"),
    Primitive("Sys.argv", "string array", effect=Effect.ALLOCATES, noun="arguments"),
    # The arguments and the result of a call from Python, one scalar at a time.
    Primitive("_take_int", "unit -> int", effect=Effect.WORLD, noun="given", c="take({at}).i"),
    Primitive("_take_float", "unit -> float", effect=Effect.WORLD, noun="given", c="take({at}).f"),
    Primitive("_take_string", "unit -> string", effect=Effect.WORLD, noun="given"),
    Primitive("_give_int", "int -> unit", effect=Effect.WORLD, c="give_int({at}, {0})"),
    Primitive("_give_float", "float -> unit", effect=Effect.WORLD, c="give_float({at}, {0})"),
    Primitive("_give_string", "string -> unit", effect=Effect.WORLD),
    # Delimited continuations, whose answer type is unit.
    Primitive("reset", "(unit -> unit) -> unit", effect=Effect.WORLD),
    Primitive("shift", "(('a -> unit) -> unit) -> 'a", effect=Effect.WORLD, noun="resumed"),
    # Derivatives. The function that they take may do anything.
    Primitive("jvp", "('x -> 'd) -> 'x -> 'x -> 'd * 'd", effect=Effect.WORLD, noun="pushed"),
    Primitive("vjp", "('x -> 'd) -> 'x -> 'd -> 'd * 'x", effect=Effect.WORLD, noun="pulled"),
    Primitive("derivatives", "(float -> float) -> float -> int -> float array", effect=Effect.WORLD, noun="series"),
    Primitive("custom_vjp", "('x -> 'd) -> ('x -> 'd -> 'd -> 'x) -> 'x -> 'd", effect=Effect.WORLD, noun="y"),
    Primitive("checkpoint", "('e -> 'd) -> 'e -> 'd", effect=Effect.WORLD, noun="y"),
]

PRIMITIVES: Mapping[str, Primitive] = {row.name: row for row in _ROWS}

COMPARISONS = frozenset(row.name for row in _ROWS if row.signature == _COMPARISON)
CONTROL = frozenset({"shift", "reset"})
DERIVATIVES = frozenset({"jvp", "vjp", "derivatives"})
RULES = frozenset({"custom_vjp", "checkpoint"})  # These steer the derivative calls around them.
BARRIERS = DERIVATIVES | RULES  # These run a function that no `shift` can leave.
