"""Python's operators, and the functions of `builtins`, `math` and NumPy that are translated."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np

from nablam.frontends.subset.types import NUMBER, NUMBERS, Code, Level, call, constant, convert, describe, held, infix
from nablam.frontends.subset.variables import Refused
from nablam.lang.types import BOOL, FLOAT, INT, Type, array_of, names_in

# For each operator, its function on ints and on floats.
_ARITHMETIC: Mapping[type, tuple[str, str]] = {
    ast.Add: ("add_int", "+"),
    ast.Sub: ("subtract_int", "-"),
    ast.Mult: ("multiply_int", "*"),
    ast.Div: ("", "divide"),
    ast.FloorDiv: ("floor_divide_int", "floor_divide"),
    ast.Mod: ("modulo_int", "modulo"),
    ast.Pow: ("power_int", "power"),
}
_COMPARISONS: Mapping[type, str] = {
    ast.Eq: "=", ast.NotEq: "<>", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


def number(code: Code) -> Code:
    if code.type == BOOL:
        return Code(f"if {code.text} then 1 else 0", INT, Level.LOOSE)
    if code.type not in NUMBERS:
        hint = "work on its items, in a loop or a comprehension" if code.type.name == "array" else ""
        raise Refused(f"a number is needed here, not {describe(code.type)}", hint)
    return code


def real(code: Code) -> Code:
    code = number(code)
    if code.value is not None:
        return constant(float(code.value))
    return call("float", FLOAT, code) if code.type == INT else code._replace(type=FLOAT)


def integer(code: Code) -> Code:
    if code.type != INT:
        raise Refused(f"an int is needed here, not {describe(code.type)}")
    return code


def item_type(code: Code) -> Type:
    if code.type.name != "array":
        raise Refused(f"an array is needed here, not {describe(code.type)}")
    return code.type.arguments[0]


def truth(code: Code) -> Code:
    return code if code.type == BOOL else compare(ast.NotEq(), code, constant(0))


def negate(code: Code) -> Code:
    code = number(code)
    if code.value is not None:
        return constant(-code.value)
    if code.type == INT:
        return call("subtract_int 0", INT, code)
    # The int 0 has no sign.
    return Code(f"{'0.0 - ' if code.type == NUMBER else '-'}{code.at(Level.ATOM)}", code.type, Level.COMPARISON)


def arithmetic(operator: ast.operator, left: Code, right: Code) -> Code:
    if left.type == right.type == BOOL:
        raise Refused("Python and NumPy differ on arithmetic between two bools", "convert one with `int`")
    (on_ints, on_floats), left, right = _ARITHMETIC[type(operator)], number(left), number(right)
    if on_ints and left.type == right.type == INT:
        return call(on_ints, INT, left, right)
    type_ = NUMBER if on_ints and FLOAT not in (left.type, right.type) else FLOAT
    left, right = real(left), real(right)
    if type_ == NUMBER and isinstance(operator, ast.FloorDiv | ast.Mod):
        left, right = call("unrounded", FLOAT, left), call("unrounded", FLOAT, right)
    symbol = "/" if on_floats == "divide" and right.value else on_floats
    if symbol.isidentifier():
        return call(symbol, type_, left, right)
    return infix(left, symbol, right, type_, Level.SUM if symbol in "+-" else Level.PRODUCT)


def _alike(*codes: Code) -> list[Code]:
    types = {number(code).type for code in codes}
    return [convert(number(code), min(types) if len(types) == 1 else NUMBER) for code in codes]


def compare(operator: ast.cmpop, left: Code, right: Code) -> Code:
    left, right = _alike(left, right)
    return infix(left, _COMPARISONS[type(operator)], right, BOOL, Level.COMPARISON)


def _on_floats(text: str, count: int = 1, result: Type = FLOAT) -> Callable[..., Code]:
    if count == 1:
        return lambda x: call(text, result, real(x))
    return lambda x, y: call(text, result, real(x), real(y))


def _rounded(function: str, x: Code) -> Code:
    x = call("unrounded", FLOAT, x) if x.type == NUMBER else number(x)
    return x if x.type == INT else call("truncate", INT, call(function, FLOAT, x) if function else x)


def _abs(x: Code) -> Code:
    x = number(x)
    return call("abs_int" if x.type == INT else "abs", x.type, x)


def _log(x: Code, base: Code | None = None) -> Code:
    log = call("checked log", FLOAT, real(x))
    return call("divide", FLOAT, log, _log(base)) if base else log


def _extreme(pick: str, first: Code, *others: Code) -> Code:
    if others:
        return reduce(lambda a, b: call(pick, a.type, a, b), _alike(first, *others))
    number(Code("", item_type(first)))
    return call(f"extreme {pick}", item_type(first), first)


def _sum(x: Code) -> Code:
    added = arithmetic(ast.Add(), total := number(Code("", item_type(x)))._replace(text="_0"), Code("_1", item_type(x)))
    return call(f"Array.fold_left (fun _0 _1 -> {added.text})", total.type, convert(constant(0), total.type), x)


def _length(x: Code) -> Code:
    item_type(x)
    return call("Array.length", INT, x)._replace(natural=True)


def _filled(value: float, shape: Code) -> Code:
    if shape.type == Type("*", (INT, INT)):
        return call(f"(fun (_0, _1) -> Array.make_matrix _0 _1 {value})", array_of(array_of(FLOAT)), shape)
    return call("Array.make", array_of(FLOAT), integer(shape), constant(value))


def _mapped(each: str, x: Code) -> Code:
    if set(names_in([held(item_type(x))])) - {"array"} != {"float"}:
        raise Refused(f"an array of floats is needed here, not {describe(x.type)}")
    return call(f"map_floats (fun _0 -> {each})", held(x.type), x)


def copy(x: Code) -> Code:
    if item_type(x).name == "array":
        raise Refused("a list's `copy` shares the rows and NumPy's does not", "use `numpy.array`")
    return call("Array.copy", x.type, x)


_PARTIAL = ["sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "exp", "expm1", "log1p", "sqrt"]
_IN_NUMPY = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "expm1", "log", "log1p", "sqrt"]

FUNCTIONS: Mapping[object, Callable[..., Code]] = {
    **{getattr(math, name): _on_floats(f"checked {name}") for name in _PARTIAL},
    **{getattr(np, name): _on_floats(name) for name in _IN_NUMPY},
    math.atan: _on_floats("atan"),
    math.tanh: _on_floats("tanh"),
    math.fabs: _on_floats("abs"),
    math.lgamma: _on_floats("checked lgamma"),
    math.log: _log,
    math.log2: _on_floats("logarithm 2.0"),
    math.log10: _on_floats("logarithm 10.0"),
    math.atan2: _on_floats("atan2", 2),
    math.hypot: _on_floats("hypot", 2),
    math.pow: _on_floats("power", 2),
    math.copysign: _on_floats("copysign", 2),
    math.isnan: _on_floats("is_nan", result=BOOL),
    math.isinf: _on_floats("is_infinite", result=BOOL),
    math.isfinite: _on_floats("is_finite", result=BOOL),
    math.floor: partial(_rounded, "floor"),
    math.ceil: partial(_rounded, "ceil"),
    math.trunc: partial(_rounded, ""),
    int: partial(_rounded, ""),
    float: real,
    bool: truth,
    abs: _abs,
    min: partial(_extreme, "lesser"),
    max: partial(_extreme, "greater"),
    sum: _sum,
    len: _length,
    np.zeros: partial(_filled, 0.0),
    np.ones: partial(_filled, 1.0),
    np.zeros_like: partial(_mapped, "0.0"),
    np.array: partial(_mapped, "_0"),
}
