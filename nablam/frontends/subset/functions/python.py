"""Python's built-in functions, `math`, and the methods of lists and dicts."""

import ast
import numbers
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nablam.frontends.subset import arrays, indexing, lists, operators, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.functions.table import defines
from nablam.frontends.subset.kinds import BOOL, FLOAT, INT, NUMBER, Array, Refused, describe
from nablam.frontends.subset.lists import ITERATOR, Iteration
from nablam.frontends.subset.writer import NONE, Code, Writer, constant, dict_code, fields, parts, static, tuple_code
from nablam.frontends.terms import NOTHING, call
from nablam.lang.parse import syntax as s

ZERO, ONE = constant(0), constant(1)

# ---- Numbers ----


def _math(function: str, result: k.Scalar, checked: bool, w: Writer, *given: Code) -> Code:
    arguments = [scalars.real(arrays.only_item(w, code)) for code in given]
    return w.run("checked", result, s.Name(function), *arguments) if checked else w.run(function, result, *arguments)


def _define_math(names: str, count: int = 1, result: k.Scalar = FLOAT, checked: bool = False) -> None:
    """Each name is Nablam's too, or is followed by `=` and that one. A `checked` one fails where Python raises."""

    def taking(run: Callable[..., Code]) -> Callable[..., Code]:
        return (lambda w, x: run(w, x)) if count == 1 else lambda w, x, y: run(w, x, y)

    for name, _, own in (pair.partition("=") for pair in names.split()):
        defines(f"math.{name}")(taking(partial(_math, own or name, result, checked)))


_define_math(
    "sin cos tan asin acos sinh cosh acosh atanh exp expm1 log1p log2 log10 sqrt lgamma gamma exp2", checked=True
)
_define_math("atan tanh asinh erf erfc fabs=abs radians degrees cbrt")
_define_math("atan2 hypot pow=power copysign fmod=remainder", 2)
_define_math("isnan=is_nan isinf=is_infinite isfinite=is_finite", result=BOOL)


@defines("math.log")
def _log(w: Writer, x: Code, base: Code = NONE) -> Code:
    log = _math("log", FLOAT, True, w, x)
    return log if base.value is None else w.run("divide", FLOAT, log.term, _log(w, base).term)


def _rounded(function: str, w: Writer, x: Code) -> Code:
    x = scalars.number(arrays.only_item(w, x))
    x = Code(call(function, x.term), x.kind) if function and not indexing.is_int(x) else x
    return scalars.cast(w, x, INT)


for _name, _function in [("math.floor", "floor"), ("math.ceil", "ceil"), ("math.trunc builtins.int", "")]:
    defines(_name)(partial(_rounded, _function))


@defines("builtins.round")
def _round(w: Writer, number: Code, ndigits: Code = NONE) -> Code:
    if ndigits.value is None:
        return _rounded("rint", w, number)
    if k.scalar(number.kind) == k.FLOAT64:
        return w.apply(constant(np.round), [number, ndigits])
    return w.run("round_decimals", FLOAT, scalars.integer(ndigits).term, scalars.real(number))


@defines("builtins.float")
def _float(w: Writer, x: Code) -> Code:
    return Code(scalars.real(arrays.only_item(w, x)), FLOAT)


@defines("builtins.abs", fuses=True)
def _abs(w: Writer, x: Code) -> Code:
    return w.apply(constant(np.absolute), [x]) if isinstance(x.kind, Array) else scalars.absolute(w, x)


defines("builtins.bool", takes_none=True)(operators.truth)

# ---- Types ----


def _classes(w: Writer, kind: k.Kind) -> Any:
    """Those that a value of this kind may have."""
    match kind:
        case k.Known(value):
            return [type(value)]
        case k.Scalar():
            return {BOOL: [bool], INT: [int], NUMBER: [int, float], FLOAT: [float], k.INT64: [np.int64]}.get(
                kind, [np.float64]
            )
        case Array(loose=loose):
            return [np.ndarray, *[float] * loose]
        case k.Maybe(_, present):
            return [type(None), *_classes(w, present)]
        case k.Tuple(_, k.Form(maker)):
            return [maker]
    return [list if isinstance(kind, k.List) else type(_classes)]


def _decided(w: Writer, code: Code, test: Callable[[type], Any]) -> Code:
    if len(answers := {test(own) for own in _classes(w, code.kind)}) > 1:
        raise Refused(f"this is {describe(code.kind)}, so its type is known only at run time")
    return constant(answers.pop())


@defines("builtins.isinstance", takes_none=True, fuses=True)
def _isinstance(w: Writer, x: Code, classes: Code) -> Code:
    return _decided(w, x, lambda own: x.kind != ITERATOR and issubclass(own, static(classes, "a class")))


defines("builtins.type", takes_none=True)(lambda w, x: _decided(w, x, lambda own: own))
defines("builtins.callable")(lambda w, x: constant(k.is_callable(x.kind)))
defines("isscalar")(lambda w, x: _decided(w, x, lambda own: issubclass(own, numbers.Number | str | np.generic)))
defines("builtins.slice")(
    lambda w, *given: tuple_code([NONE, *given, NONE] if len(given) == 1 else [*given, NONE][:3], k.SLICE)
)


@defines("builtins.hasattr")
def _hasattr(w: Writer, x: Code, name: Code) -> Code:
    if isinstance(x.kind, k.Known):
        return constant(hasattr(x.value, static(name, "a name")))
    named = isinstance(x.kind, k.Tuple) and not indexing.is_dict(x) and name.value in fields(x)
    return _decided(w, x, lambda own: named or hasattr(own, static(name, "a name")))


# ---- Iterators ----


def _iterator(items: Iteration) -> Code:
    return Code(NOTHING, ITERATOR, pending=items)


@defines("builtins.range")
def _range(w: Writer, first: Code, stop: Code = NONE, step: Code = ONE) -> Code:
    bounds = [ZERO, first, step] if stop.value is None else [first, stop, step]
    start, stop, step = [w.named(scalars.integer(bound)) for bound in bounds]
    turns = operators.folded(lambda *ints: len(range(*ints)), start, stop, step)
    if start.value == 0 and step.value == 1:
        turns = turns or (stop if stop.natural else Code(call("max", ZERO.term, stop.term), INT, True))
        return _iterator(Iteration(turns._replace(kind=turns.kind if turns.kind != k.INT64 else INT), lists.itself))

    def item(i: Code) -> Code:
        stride = i.term if step.value == 1 else call("*", i.term, step.term)
        known = operators.folded(lambda a, b, c: int(a + b * c), start, i, step)
        return known or Code(call("+", start.term, stride), INT, start.natural and step.natural)

    turns = turns or w.run("range_length", INT, start.term, stop.term, step.term)._replace(natural=True)
    return _iterator(Iteration(turns, item))


@defines("builtins.zip", fuses=True, only_reads=False)
def _zip(w: Writer, *given: Code, strict: Code = NONE) -> Code:
    each = [indexing.iteration(w, code) for code in given]
    if strict.value not in (None, False):
        for other in each[1:]:
            w.require(call("=", each[0].turns.term, other.turns.term), "the arguments of `zip` differ in length")
    turns = operators.folded(lambda *counts: min(counts, default=0), *[own.turns for own in each])
    turns = turns or Code(reduce(lambda a, b: call("min", a, b), [own.turns.term for own in each]), INT, True)

    def item(i: Code) -> Code:
        return tuple_code([own.items[i.value] if own.items and type(i.value) is int else own.item(i) for own in each])

    spelled = [len(own.items) for own in each if own.items is not None]
    if spelled and not isinstance(turns.kind, k.Known):
        short = call("<", turns.term, s.Literal(min(spelled)))
        w.require(call("not", short), "beside a tuple, the arguments of `zip` must have at least its length")
        turns = constant(min(spelled))
    items = [item(constant(index)) for index in range(turns.value)] if spelled else None
    return _iterator(Iteration(turns, item, items, tuple([code for own in each for code in own.watched]), False))


@defines("builtins.enumerate", fuses=True, only_reads=False)
def _enumerate(w: Writer, iterable: Code, start: Code = ZERO) -> Code:
    own, start = indexing.iteration(w, iterable), w.named(start)

    def pair(i: Code, item: Code) -> Code:
        return tuple_code([i if start.value == 0 else operators.binary(w, ast.Add(), start, i), item])

    items = None if own.items is None else [pair(constant(index), item) for index, item in enumerate(own.items)]
    return _iterator(Iteration(own.turns, lambda i: pair(i, own.item(i)), items, own.watched, False))


@defines("builtins.reversed", fuses=True, only_reads=False)
def _reversed(w: Writer, sequence: Code) -> Code:
    own = indexing.iteration(w, sequence)
    turns = w.named(own.turns)

    def item(i: Code) -> Code:
        known = operators.folded(lambda n, i: n - 1 - i, turns, i)
        return own.item(known or Code(call("-", call("-", turns.term, ONE.term), i.term), INT, True))

    return _iterator(Iteration(turns, item, own.items and own.items[::-1], own.watched, False))


@defines("builtins.map", fuses=True)
def _map(w: Writer, function: Code, *given: Code) -> Code:
    own = _zip(w, *given).pending

    def each(item: Code) -> Code:
        return arrays.stored(w, w.apply(function, parts(item)))

    items = own.items and [each(item) for item in own.items]
    return _iterator(own._replace(item=lambda i: each(own.item(i)), items=items))


@defines("builtins.any", fuses=True)
def _any(w: Writer, iterable: Code) -> Code:
    return operators.exists(w, indexing.iteration(w, iterable), partial(operators.truth, w))


@defines("builtins.all", fuses=True)
def _all(w: Writer, iterable: Code) -> Code:
    untrue = partial(operators.unary, w, ast.Not())
    return untrue(operators.exists(w, indexing.iteration(w, iterable), untrue))


@defines("builtins.len", fuses=True)
def _len(w: Writer, x: Code) -> Code:
    return indexing.iteration(w, x).turns


# ---- Containers ----


@defines("builtins.list", fuses=True, only_reads=False)
def _list(w: Writer, iterable: Code = NONE) -> Code:
    return lists.collected(w, lists.unrolled(w, []) if iterable.value is None else indexing.iteration(w, iterable))


defines("list.copy", only_reads=False)(_list)


@defines("builtins.tuple", fuses=True)
def _tuple(w: Writer, iterable: Code = NONE) -> Code:
    """Where the number of items varies, it is held as a list."""
    own = lists.unrolled(w, []) if iterable.value is None else indexing.iteration(w, iterable)
    few = own.items is not None or (isinstance(own.turns.kind, k.Known) and own.turns.value <= lists.LONGEST_UNROLLED)
    return tuple_code(lists.spelled_out(own)) if few else lists.collected(w, own)


@defines("builtins.dict dict.copy", fuses=True, only_reads=False, takes_none=True)
def _dict(w: Writer, given: Code = NONE, /, **keywords: Code) -> Code:
    if indexing.is_dict(given) or given.value is None:
        entries = {} if given.value is None else fields(given)
    else:
        pairs = [indexing.unpacked(w, pair, 2) for pair in lists.spelled_out(indexing.iteration(w, given))]
        entries = {static(key, "a key"): value for key, value in pairs}
    return dict_code(entries | {key: arrays.stored(w, code) for key, code in keywords.items()})


defines("dict.keys")(lambda w, d: tuple_code([constant(key) for key in fields(d)]))
defines("dict.values")(lambda w, d: tuple_code(parts(d)))
defines("dict.items")(lambda w, d: tuple_code([tuple_code([constant(key), code]) for key, code in fields(d).items()]))
defines("dict.get", only_reads=False)(lambda w, d, key, default=NONE: fields(d).get(static(key, "a key"), default))


@defines("list.append", only_reads=False, takes_none=True)
def _append(w: Writer, whole: Code, item: Code) -> Code:
    w.write("append", whole.term, lists.as_item(w, lists.resized(w, whole), item))
    return NONE


@defines("list.extend", only_reads=False, fuses=True)
def _extend(w: Writer, whole: Code, iterable: Code) -> Code:
    lists.extend(w, whole, indexing.iteration(w, iterable))
    return NONE


@defines("list.insert", only_reads=False)
def _insert(w: Writer, whole: Code, index: Code, item: Code) -> Code:
    w.write("insert", whole.term, scalars.integer(index).term, lists.as_item(w, lists.resized(w, whole), item))
    return NONE


@defines("list.pop")
def _pop(w: Writer, whole: Code, index: Code = NONE) -> Code:
    index = constant(-1) if index.value is None else index
    lists.resized(w, whole)
    item = lists.item(w, whole, index)
    w.write("remove_at", whole.term, index.term)
    return item


@defines("copy.copy")
def _shallow(w: Writer, x: Code) -> Code:
    return _list(w, x) if isinstance(x.kind, k.List) else _deep(w, x) if isinstance(x.kind, Array) else x


@defines("copy.deepcopy")
def _deep(w: Writer, x: Code) -> Code:
    if isinstance(x.kind, k.List):
        own = lists.over(w, x)
        return lists.collected(w, own._replace(item=lambda i: _deep(w, own.item(i))), x.kind)
    if isinstance(x.kind, k.Tuple) and isinstance(x.kind.form, k.Form):
        return tuple_code([_deep(w, part) for part in parts(x)], x.kind.form)
    return arrays.stored(w, w.apply(constant(np.copy), [x])) if isinstance(x.kind, Array) else x


# ---- For the functions that are written in Python ----


@defines("own.present")
def present(w: Any, x: Any = None) -> Any:
    """`present(x)` fails if x is None."""
    return x


@defines("own.refuse")
def refuse(w: Any, message: Any = None) -> Any:
    raise Refused(message.value)
