"""The functions of NumPy and `scipy.special` that work item by item, and those that reduce along axes."""

import ast
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nablam.frontends.subset import arrays, indexing, operators, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.functions.table import defines
from nablam.frontends.subset.kinds import BOOL, FLOAT64, INT, INT64, Array, Refused, Scalar
from nablam.frontends.subset.writer import FALSE, NONE, TRUE, Code, Writer, constant, static
from nablam.frontends.terms import NOTHING, call
from nablam.lang.parse import syntax as s


def item_of(dtype: Code) -> Scalar | None:
    if (given := static(dtype, "a dtype")) is None:
        return None
    try:
        own = np.dtype(given)
    except TypeError:
        raise Refused(f"{given!r} is no dtype") from None
    if own.kind not in "fib" or (own.kind == "i" and own.itemsize < 4):
        raise Refused(f"the dtype {own} is not translated", "ints and floats have 64 bits here")
    return {"f": FLOAT64, "i": INT64, "b": BOOL}[own.kind]


def _ufunc(names: str, count: int, each: Callable[..., Code]) -> None:
    def run(w: Writer, *given: Code, out: Code = NONE, where: Code = TRUE, dtype: Code = NONE) -> Code:
        if len(given) == count + 1:
            *given, out = given  # type: ignore[assignment]
        if len(given) != count:
            raise Refused(f"this function takes {count} argument{'s' * (count > 1)}, not {len(given)}")
        result = arrays.elementwise(w, partial(each, w), *[arrays.operand(w, code, item_of(dtype)) for code in given])
        if where.value is not True:
            if out.value is None:
                raise Refused("`where` needs `out`, or some items would have no value")
            result = _where(w, where, result, out)
        if out.value is not None:
            if k.numpy_item(item := arrays.kind_of(w, result).item, own := arrays.kind_of(w, out).item) != own:
                raise Refused(f"{k.describe(item)} cannot be stored in `out`, which is {k.describe(out.kind)}")
            indexing.fill(w, out, result)
        return result if out.value is None else out

    defines(names, fuses=True)(run)


def _on_floats(names: str, count: int = 1, result: Scalar = FLOAT64, module: str = "numpy") -> None:
    """Each name is Nablam's too, or is followed by `=` and that one."""
    for name, _, own in (pair.partition("=") for pair in names.split()):
        each = lambda w, *codes, f=own or name: w.run(f, result, *map(scalars.real, codes))  # noqa: E731
        _ufunc(f"{module}.{name}", count, each)


_on_floats("sin cos tan arcsin=asin arccos=acos arctan=atan sinh cosh tanh arcsinh=asinh arccosh=acosh arctanh=atanh")
_on_floats("exp expm1 exp2 log log1p log2 log10 sqrt cbrt fabs=abs rint")
_on_floats("radians degrees deg2rad=radians rad2deg=degrees sinc")
_on_floats("arctan2=atan2 hypot copysign logaddexp heaviside", 2)
_on_floats("isnan=is_nan isinf=is_infinite isfinite=is_finite signbit=is_negative", result=BOOL)
_on_floats(
    "erf erfc gammaln=lgamma gamma digamma expit=sigmoid logit log_expit ndtr entr expm1 log1p", module="scipy.special"
)
_on_floats("xlogy xlog1py betaln beta", 2, module="scipy.special")

for _names, _operator in {
    "add": ast.Add(), "subtract": ast.Sub(), "multiply": ast.Mult(), "divide": ast.Div(),
    "floor_divide": ast.FloorDiv(), "mod": ast.Mod(), "power": ast.Pow(),
    "bitwise_and": ast.BitAnd(), "bitwise_or": ast.BitOr(),
    "bitwise_xor": ast.BitXor(),
}.items():  # fmt: skip
    _ufunc(_names, 2, lambda w, a, b, operator=_operator: operators.on_items(w, operator, a, b))

for _names, _comparison in {
    "equal": ast.Eq(), "not_equal": ast.NotEq(), "less": ast.Lt(), "less_equal": ast.LtE(), "greater": ast.Gt(),
    "greater_equal": ast.GtE(),
}.items():  # fmt: skip
    _ufunc(_names, 2, lambda w, a, b, comparison=_comparison: scalars.compare(comparison, a, b))

for _names, _symbol in {"logical_and": "&&", "logical_or": "||", "logical_xor": "<>"}.items():
    _ufunc(_names, 2, lambda w, *codes, f=_symbol: Code(call(f, *[scalars.truth(code).term for code in codes]), BOOL))


def _alike(w: Writer, *codes: Code) -> list[Code]:
    return [scalars.cast(w, code, k.numpy_item(*map(scalars.kind_of, codes))) for code in codes]


def _of_alike(function: str, on_bools: str, w: Writer, *codes: Code) -> Code:
    own = _alike(w, *codes)
    return w.run(on_bools if own[0].kind == BOOL else function, own[0].kind, *[code.term for code in own])


def _sign(w: Writer, x: Code) -> Code:
    return scalars.cast(w, w.run("sign", FLOAT64, scalars.real(x)), k.numpy_item(scalars.kind_of(scalars.number(x))))


def _rounded(function: str, w: Writer, x: Code) -> Code:
    """From 2.1 on, NumPy leaves ints and bools as they are."""
    whole = k.numpy_item(scalars.kind_of(x)) != FLOAT64 and np.floor(0).dtype != float
    return _alike(w, x)[0] if whole else w.run(function, FLOAT64, scalars.real(x))


def _by_item(on_floats: str, on_others: Callable[..., Code], w: Writer, *codes: Code) -> Code:
    own = _alike(w, *codes)
    return w.run(on_floats, FLOAT64, *[code.term for code in own]) if own[0].kind == FLOAT64 else on_others(w, *own)


def _remainder(w: Writer, *codes: Code) -> Code:
    return w.run("mod", INT64, *[scalars.number(code).term for code in codes])


_ufunc("floor", 1, partial(_rounded, "floor"))
_ufunc("ceil", 1, partial(_rounded, "ceil"))
_ufunc("trunc fix", 1, partial(_rounded, "Float.trunc"))
_ufunc("fmod", 2, partial(_by_item, "mod_float", _remainder))
_ufunc("fmax", 2, partial(_by_item, "fmax", partial(_of_alike, "max", "either")))
_ufunc("fmin", 2, partial(_by_item, "fmin", partial(_of_alike, "min", "both")))
_ufunc("maximum", 2, partial(_of_alike, "max", "either"))
_ufunc("minimum", 2, partial(_of_alike, "min", "both"))
_ufunc("absolute", 1, lambda w, x: x if x.kind == BOOL else scalars.absolute(w, *_alike(w, x)))
_ufunc("negative", 1, lambda w, x: scalars.negate(w, *_alike(w, x)))
_ufunc("positive conjugate", 1, lambda w, x: x)
_ufunc("invert", 1, scalars.invert)
_ufunc("logical_not", 1, lambda w, x: Code(call("not", scalars.truth(x).term), BOOL))
_ufunc("square", 1, lambda w, x: operators.on_items(w, ast.Pow(), x, constant(2)))
_ufunc("float_power", 2, lambda w, a, b: operators.on_items(w, ast.Pow(), scalars.cast(w, a, FLOAT64), b))
_ufunc("sign", 1, _sign)


@defines("where", fuses=True)
def _where(w: Writer, condition: Code, x: Code = NONE, y: Code = NONE) -> Code:
    def each(test: Code, *sides: Code) -> Code:
        yes, no = _alike(w, *sides)
        return Code(s.If(scalars.truth(test).term, yes.term, no.term), yes.kind)

    return (
        w.apply(constant(np.nonzero), [condition]) if x.value is None else arrays.elementwise(w, each, condition, x, y)
    )


# ---- Reductions ----


def _folding(function: str, first: s.Term) -> s.Term:
    return call("Tensor.folding", s.Name(function), first)


def _reduction(names: str, item: Callable[[Scalar], Scalar], reducer: Callable[[Scalar], s.Term]) -> None:
    def run(w: Writer, a: Code, axis: Code = NONE, dtype: Code = NONE, *, keepdims: Code = FALSE) -> Code:
        own = item(item_of(dtype) or arrays.kind_of(w, a).item)
        result = arrays.reduced(w, arrays.operand(w, a, own), axis, keepdims, reducer(own))
        return result if isinstance(result.kind, Array) else scalars.cast(w, result, own)

    defines(names, fuses=True)(run)


def _number(item: Scalar) -> Scalar:
    return INT64 if item == BOOL else item


_reduction("sum", _number, lambda item: s.Name("sum_over") if item == FLOAT64 else _folding("add_int", s.Literal(0)))
_reduction("prod", _number, lambda item: _folding("*" if item == FLOAT64 else "multiply_int", s.Literal(1)))
_reduction("max amax", lambda item: item, lambda item: call("extreme", s.Name("either" if item == BOOL else "max")))
_reduction("min amin", lambda item: item, lambda item: call("extreme", s.Name("both" if item == BOOL else "min")))
_reduction("any", lambda _: BOOL, lambda _: _folding("either", FALSE.term))
_reduction("all", lambda _: BOOL, lambda _: _folding("both", TRUE.term))


@defines("own.count", fuses=True)
def count(w: Any, a: Any, axis: Any = None) -> Any:
    """`count(a, axis)` is how many items a reduction takes together. It computes none of them."""
    a = arrays.operand(w, a)
    if a.pending and len(a.pending.leaves) > 1:
        bare = a._replace(pending=a.pending._replace(statements=[], item=NOTHING))
        shape = w.run("Tensor.extent", Array(INT64, 1, plain=True), arrays.delayed(w, bare)).term
    else:
        shape = arrays.shape_term(w, next(iter(a.pending.leaves.values())) if a.pending else a)
    if axis.value is None:
        return w.run("Array.fold_left", INT, s.Name("*"), s.Literal(1), shape)
    lengths = [call(".()", shape, s.Literal(own)) for own in arrays.axes(axis, arrays.kind_of(w, a).rank)]
    return w.let(reduce(lambda one, other: call("*", one, other), lengths or [s.Literal(1)]), INT)


def _lines(w: Writer, a: Code, axis: Code) -> tuple[Code, int]:
    """With no axis, all the items are one line."""
    if axis.value is None and arrays.kind_of(w, a).rank != 1:
        return w.apply(constant(np.ravel), [a]), 0
    a = arrays.exact(w, arrays.operand(w, a))
    return a, arrays.axes(axis, arrays.kind_of(w, a).rank)[0]


def _position(better: str, w: Writer, a: Code, axis: Code = NONE) -> Code:
    a, own = _lines(w, a, axis)
    found = call("Tensor.along", s.Literal(own), call("position_of", s.Name(better)), arrays.delayed(w, a))
    return arrays.made(w, found, INT64, arrays.kind_of(w, a).rank - 1)


def _by_lines(function: Callable[[Scalar], tuple[s.Term, Scalar]], w: Writer, a: Code, axis: Code) -> Code:
    a, own = _lines(w, a, axis)
    each, item = function((kind := arrays.kind_of(w, a)).item)
    if kind.rank == 1:
        return w.let(
            call(each, w.convert(a, Array(kind.item, 1, True)).term if kind.plain else call("Tensor.flat", a.term)),
            Array(item, 1, True),
        )
    return arrays.made(w, call("Tensor.map_lines", s.Literal(own), each, arrays.delayed(w, a)), item, kind.rank)


def _running(on_floats: str, on_ints: str, w: Writer, a: Code, axis: Code = NONE, dtype: Code = NONE) -> Code:
    a = arrays.operand(w, a, _number(item_of(dtype) or arrays.kind_of(w, a).item))
    return _by_lines(
        lambda item: (call("running", s.Name(on_floats if item == FLOAT64 else on_ints)), item), w, a, axis
    )


LAST = constant(-1)
defines("argmax", fuses=True)(partial(_position, ">"))
defines("argmin", fuses=True)(partial(_position, "<"))
defines("cumsum", fuses=True)(partial(_running, "+", "add_int"))
defines("cumprod", fuses=True)(partial(_running, "*", "multiply_int"))
defines("sort")(lambda w, a, axis=LAST, kind=NONE: _by_lines(lambda item: (s.Name("sorted"), item), w, a, axis))
defines("argsort")(lambda w, a, axis=LAST, kind=NONE: _by_lines(lambda _: (s.Name("ranking"), INT64), w, a, axis))


@defines("ufunc.accumulate")
def _accumulate(w: Writer, ufunc: Code, a: Code, axis: Code = NONE) -> Code:
    def function(item: Scalar) -> tuple[s.Term, Scalar]:
        each, _ = w.function([item, item], lambda *codes: scalars.cast(w, w.apply(ufunc, codes), item))
        return call("running", each), item

    a = arrays.operand(w, a, _number(arrays.kind_of(w, a).item) if ufunc.value in (np.add, np.multiply) else None)
    return _by_lines(function, w, a, constant(0) if axis.value is None else axis)


@defines("ufunc.at")
def _at(w: Writer, ufunc: Code, a: Code, indices: Code, b: Code) -> Code:
    chosen, places = indexing.select(w, a, indexing.as_indices(indices))
    if places:
        indexing.put(w, a, places, b, lambda *codes: w.apply(ufunc, codes))
    else:
        indexing.fill(w, chosen, w.apply(ufunc, [chosen, b]))
    return NONE
