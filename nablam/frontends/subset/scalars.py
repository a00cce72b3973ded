"""Python's operators on numbers. Where one operand is NumPy's, dividing by zero and the like give `inf` or `nan`."""

import ast
from collections.abc import Mapping

from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.kinds import BOOL, FLOAT, FLOAT64, INT, INT64, INTS, NUMBER, Refused, Scalar, describe
from nablam.frontends.subset.writer import Code, Writer, constant
from nablam.frontends.terms import call
from nablam.lang.parse import syntax as s

# For each operator, its function on ints, on Python's floats and on NumPy's.
_ARITHMETIC: Mapping[type, tuple[str, str, str]] = {
    ast.Add: ("add_int", "+", "+"),
    ast.Sub: ("subtract_int", "-", "-"),
    ast.Mult: ("multiply_int", "*", "*"),
    ast.Div: ("", "divide", "/"),
    ast.FloorDiv: ("floor_divide_int", "floor_divide", "numpy_floor_divide"),
    ast.Mod: ("modulo_int", "modulo", "numpy_modulo"),
    ast.Pow: ("power_int", "power", "**"),
}
# On bools and on ints.
_BITS: Mapping[type, tuple[str, str]] = {
    ast.BitAnd: ("&&", "land"), ast.BitOr: ("||", "lor"), ast.BitXor: ("<>", "lxor"),
    ast.LShift: ("", "shift_left"), ast.RShift: ("", "shift_right"),
}  # fmt: skip
COMPARISONS: Mapping[type, str] = {
    ast.Eq: "=", ast.NotEq: "<>", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


def kind_of(code: Code) -> Scalar:
    if not (own := k.scalar(code.kind)):
        raise Refused(f"a number is needed here, not {describe(code.kind)}")
    return own


def number(code: Code) -> Code:
    if kind_of(code) != BOOL:
        return code
    if isinstance(code.kind, k.Known):
        return constant(int(code.value))
    return Code(s.If(code.term, s.Literal(1), s.Literal(0)), INT, natural=True)


def real(code: Code) -> s.Term:
    code = number(code)
    if isinstance(code.kind, k.Known):
        return constant(float(code.value)).term
    return call("float", code.term) if code.kind in INTS else code.term


def integer(code: Code) -> Code:
    if k.scalar(code.kind) not in INTS:
        raise Refused(f"an int is needed here, not {describe(code.kind)}")
    return code


def truth(code: Code) -> Code:
    if isinstance(code.kind, k.Known):
        return constant(bool(code.value))
    return code if kind_of(code) == BOOL else compare(ast.NotEq(), code, constant(0))


def cast(w: Writer, code: Code, item: Scalar) -> Code:
    """As an item of an array."""
    if item == BOOL:
        return Code(truth(code).term, BOOL)
    if item not in INTS:
        return Code(real(code), item)
    if kind_of(code := number(code)) in INTS:
        return Code(code.term, item, code.natural)
    return w.run("truncate", item, w.run("unrounded", FLOAT, code.term).term if code.kind == NUMBER else code.term)


def negate(w: Writer, code: Code) -> Code:
    own = kind_of(code := number(code))
    if own in INTS:
        return w.run("subtract_int", own, s.Literal(0), code.term)
    return Code(call("-", s.Literal(0.0), code.term) if own == NUMBER else call("~-", code.term), own)  # No int is -0.


def invert(w: Writer, code: Code) -> Code:
    if kind_of(code) == BOOL:
        return Code(call("not", code.term), BOOL)
    return Code(call("-", s.Literal(-1), integer(code).term), kind_of(code))


def absolute(w: Writer, code: Code) -> Code:
    own = kind_of(code := number(code))
    return w.run("abs_int", own, code.term) if own in INTS else Code(call("abs", code.term), own)


def arithmetic(w: Writer, operator: ast.operator, left: Code, right: Code) -> Code:
    kinds = {kind_of(left), kind_of(right)}
    whole = INT64 if INT64 in kinds else INT
    if type(operator) in _BITS:
        on_bools, on_ints = _BITS[type(operator)]
        if on_bools and kinds == {BOOL}:
            return Code(call(on_bools, left.term, right.term), BOOL)
        return w.run(on_ints, whole, integer(number(left)).term, integer(number(right)).term)
    if kinds == {BOOL}:
        raise Refused("Python and NumPy differ on arithmetic between two bools", "convert one with `int`")
    (on_ints, on_floats, on_numpy), left, right = _ARITHMETIC[type(operator)], number(left), number(right)
    if on_ints and kinds <= {BOOL, *INTS}:
        natural = left.natural and right.natural and not isinstance(operator, ast.Sub)
        return w.run(on_ints, whole, left.term, right.term)._replace(natural=natural)
    numpy, a, b = not kinds.isdisjoint([INT64, FLOAT64]), real(left), real(right)
    result = FLOAT64 if numpy else NUMBER if on_ints and FLOAT not in kinds else FLOAT
    if result == NUMBER and isinstance(operator, ast.FloorDiv | ast.Mod):
        a, b = w.run("unrounded", FLOAT, a).term, w.run("unrounded", FLOAT, b).term
    if numpy and isinstance(operator, ast.Pow) and right.value == 2:
        base = w.named(Code(a, result)).term
        return Code(call("*", base, base), result)
    harmless = on_floats == "divide" and isinstance(right.kind, k.Known) and right.value != 0
    symbol = on_numpy if numpy or harmless else on_floats
    return w.run(symbol, result, a, b) if symbol.isidentifier() else Code(call(symbol, a, b), result)


def compare(operator: ast.cmpop, left: Code, right: Code) -> Code:
    kinds = {kind_of(left), kind_of(right)}
    sides = [number(side).term if kinds <= {BOOL, *INTS} else real(side) for side in (left, right)]
    return Code(call(COMPARISONS[type(operator)], *sides), BOOL)
