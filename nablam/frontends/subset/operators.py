"""Python's operators, on values of every kind."""

import ast
import operator as python
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from nablam.frontends.subset import arrays, indexing, lists, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.kinds import BOOL, FLOAT64, INT64, Array, Refused, describe
from nablam.frontends.subset.lists import Iteration
from nablam.frontends.subset.writer import FALSE, Code, Writer, constant, is_static, parts, static, tuple_code
from nablam.frontends.terms import call

_IN_PYTHON: Mapping[type, Callable[..., Any]] = {
    ast.Add: python.add, ast.Sub: python.sub, ast.Mult: python.mul, ast.Div: python.truediv, ast.Mod: python.mod,
    ast.FloorDiv: python.floordiv, ast.Pow: pow, ast.BitAnd: python.and_, ast.BitOr: python.or_, ast.BitXor: python.xor,
    ast.LShift: python.lshift, ast.RShift: python.rshift, ast.USub: python.neg, ast.UAdd: python.pos,
    ast.Eq: python.eq, ast.NotEq: python.ne, ast.Lt: python.lt, ast.LtE: python.le, ast.Gt: python.gt,
    ast.GtE: python.ge,
}  # fmt: skip


def folded(function: Callable[..., Any] | None, *codes: Code) -> Code | None:
    """What Python gives for constants. Where it raises, the code that is written instead fails when it runs."""
    if function and all(map(is_static, codes)):
        with suppress(ArithmeticError, ValueError, TypeError, LookupError), np.errstate(all="ignore"):
            value = function(*[static(code, "") for code in codes])
            value = tuple(value) if type(value) is list else value
            if not isinstance(value, np.ndarray | complex):
                return constant(value)
    return None


def _is_list(code: Code) -> bool:
    return isinstance(code.kind, k.List) or getattr(code.kind, "form", None) == k.FIXED_LIST


def _is_numpys(code: Code) -> bool:
    return isinstance(code.kind, Array) or k.scalar(code.kind) in (INT64, FLOAT64)


def on_items(w: Writer, operator: ast.operator, left: Code, right: Code) -> Code:
    """NumPy's meaning, whatever the operands are."""
    if scalars.kind_of(left) == scalars.kind_of(right) == BOOL and not isinstance(operator, ast.Sub):
        operator = {ast.Add: ast.BitOr(), ast.Mult: ast.BitAnd()}.get(type(operator), operator)
        left = left if isinstance(operator, ast.BitOr | ast.BitAnd | ast.BitXor) else scalars.number(left)
    if scalars.kind_of(left) != BOOL and not (_is_numpys(left) or _is_numpys(right)):
        left = scalars.cast(w, left, k.numpy_item(scalars.kind_of(left)))
    elif scalars.kind_of(right) != BOOL and not (_is_numpys(left) or _is_numpys(right)):
        right = scalars.cast(w, right, k.numpy_item(scalars.kind_of(right)))
    return scalars.arithmetic(w, operator, left, right)


def binary(w: Writer, operator: ast.operator, left: Code, right: Code) -> Code:
    huge = isinstance(operator, ast.Pow | ast.LShift | ast.Mult) and type(right.value) is int and right.value > 4096
    if not huge and (known := folded(_IN_PYTHON.get(type(operator)), left, right)):
        return known
    if isinstance(operator, ast.MatMult):
        return w.apply(constant(np.matmul), [left, right])
    if k.scalar(left.kind) and k.scalar(right.kind):
        return scalars.arithmetic(w, operator, left, right)
    left, right = [arrays.stored(w, code) if isinstance(code.pending, Iteration) else code for code in (left, right)]
    listed = [_is_list(code) or k.is_sequence(code.kind) for code in (left, right)]
    if isinstance(operator, ast.Add) and all(listed) and _is_list(left) == _is_list(right):
        return lists.joined(w, left, right) if _is_list(left) else tuple_code([*parts(left), *parts(right)])
    if isinstance(operator, ast.Mult) and any(listed) and indexing.is_int(count := right if listed[0] else left):
        return _repeated(w, left if listed[0] else right, count)
    if not (_is_numpys(left) or _is_numpys(right)):
        hint = "make an array of it with `numpy.array`" * any(listed)
        raise Refused(f"this operator does not take {describe(left.kind)} and {describe(right.kind)}", hint)
    return arrays.elementwise(w, partial(on_items, w, operator), left, right)


def _repeated(w: Writer, whole: Code, count: Code) -> Code:
    if not _is_list(whole):
        return tuple_code(parts(whole) * static(count, "the number of repeats of a tuple"))
    own = lists.over(w, whole)
    turns = binary(w, ast.Mult(), own.turns, w.apply(constant(max), [constant(0), count]))
    if own.turns.value == 1:
        first = own.item(constant(0))
        return lists.collected(w, Iteration(turns, lambda _: first), "repeated")
    each = Iteration(turns, lambda i: own.item(w.run("mod", k.INT, i.term, own.turns.term)._replace(natural=True)))
    return lists.collected(w, each, "repeated")


def in_place(w: Writer, operator: ast.operator, target: Code, value: Code) -> Code:
    """`target += value`, which changes an array or a list and gives it, and otherwise gives a new value."""
    if isinstance(target.kind, k.List) and isinstance(operator, ast.Add):
        lists.extend(w, target, indexing.iteration(w, value))
        return target
    if isinstance(target.kind, k.List) and indexing.is_int(value):
        raise Refused("a list cannot be repeated in place", "write `a = a * n`")
    result = binary(w, operator, target, value)
    if not isinstance(target.kind, Array):
        return result
    item = arrays.kind_of(w, result).item
    if target.kind.loose:
        wide = w.kinds.join(target.kind, result.kind)
        return w.run("updated", wide, w.convert(target, wide).term, arrays.delayed(w, result))
    if k.numpy_item(item, target.kind.item) != target.kind.item:
        raise Refused(f"{describe(item)} cannot be stored so in {describe(target.kind)}", "write `a = a + b`")
    indexing.fill(w, target, result)
    return target


def unary(w: Writer, operator: ast.unaryop, code: Code) -> Code:
    if isinstance(operator, ast.Not):
        test = truth(w, code)
        return constant(not test.value) if isinstance(test.kind, k.Known) else Code(call("not", test.term), BOOL)
    code = w.present(code)
    if not isinstance(code.kind, Array):
        scalars.kind_of(code)
    each = {ast.USub: scalars.negate, ast.Invert: scalars.invert}.get(type(operator), lambda _, x: scalars.number(x))
    return folded(_IN_PYTHON.get(type(operator)), code) or arrays.elementwise(w, partial(each, w), code)


def truth(w: Writer, code: Code) -> Code:
    if isinstance(code.kind, k.Maybe):
        flag, value = parts(code)
        return w.choose(flag, lambda: truth(w, value), lambda: FALSE, "truth")
    if k.is_callable(code.kind) or isinstance(code.kind, k.Tuple):
        return constant(not (k.is_sequence(code.kind) or indexing.is_dict(code)) or bool(parts(code)))
    if isinstance(code.kind, k.List) or isinstance(code.pending, Iteration):
        return scalars.truth(indexing.iteration(w, code).turns)
    return scalars.truth(arrays.only_item(w, code))


def _both(symbol: str, one: Code, other: Code) -> Code:
    """`&&` or `||` of two tests that have both been evaluated."""
    for known, rest in [(one, other), (other, one)]:
        if isinstance(known.kind, k.Known):
            return rest if bool(known.value) == (symbol == "&&") else known
    return Code(call(symbol, one.term, other.term), BOOL)


def compare(w: Writer, operator: ast.cmpop, left: Code, right: Code) -> Code:
    if opposite := {ast.IsNot: ast.Is(), ast.NotIn: ast.In()}.get(type(operator)):
        return unary(w, ast.Not(), compare(w, opposite, left, right))
    if isinstance(operator, ast.Is):
        return _same(left, right)
    if isinstance(operator, ast.In):
        return _member(w, left, w.present(right))
    if known := folded(_IN_PYTHON[type(operator)], left, right):
        return known
    equality, arrayed = isinstance(operator, ast.Eq | ast.NotEq), any(isinstance(c.kind, Array) for c in (left, right))
    if equality and not arrayed and not (k.scalar(left.kind) and k.scalar(right.kind)):
        equal = _equal(w, left, right)
        return equal if isinstance(operator, ast.Eq) else unary(w, ast.Not(), equal)
    left, right = w.present(left), w.present(right)
    if not (_is_numpys(left) or _is_numpys(right)):
        return scalars.compare(operator, left, right)
    return arrays.elementwise(w, partial(scalars.compare, operator), left, right)


def _equal(w: Writer, left: Code, right: Code) -> Code:
    if None in (left.value, right.value):
        return _same(left, right)
    if isinstance(left.kind, k.Maybe):
        return _both("&&", parts(left)[0], compare(w, ast.Eq(), parts(left)[1], right))
    if all(k.is_sequence(code.kind) and not _is_list(code) for code in (left, right)):
        tests = [truth(w, compare(w, ast.Eq(), *pair)) for pair in zip(parts(left), parts(right), strict=False)]
        return reduce(partial(_both, "&&"), tests, constant(len(parts(left)) == len(parts(right))))
    unlike = k.is_sequence(left.kind) and k.scalar(right.kind) in (k.INT, k.FLOAT)
    if unlike or any(isinstance(code.value, str) for code in (left, right)):
        return FALSE
    raise Refused(f"{describe(left.kind)} cannot be compared with {describe(right.kind)}")


def _same(left: Code, right: Code) -> Code:
    left, right = (right, left) if not isinstance(right.kind, k.Known) else (left, right)
    if isinstance(left.kind, k.Known):
        return constant(left.kind == right.kind)
    if isinstance(left.kind, k.Maybe) and right.value is None:
        return Code(call("not", parts(left)[0].term), BOOL)
    if left.kind == BOOL and type(right.value) is bool:
        return scalars.compare(ast.Eq(), left, right)
    if right.value is None or (type(right.value) is bool and not isinstance(left.kind, k.Maybe)):
        return FALSE
    raise Refused("`is` can only compare with a constant such as None")


def _member(w: Writer, code: Code, whole: Code) -> Code:
    if known := folded(python.contains, whole, code):
        return known
    if isinstance(whole.kind, Array):
        return w.apply(constant(np.any), [compare(w, ast.Eq(), whole, code)])
    items = indexing.iteration(w, whole)
    if items.items is not None:
        return reduce(partial(_both, "||"), [truth(w, compare(w, ast.Eq(), code, each)) for each in items.items], FALSE)
    return exists(w, items, lambda each: truth(w, compare(w, ast.Eq(), code, each)))


def exists(w: Writer, items: Iteration, test: Callable[[Code], Code]) -> Code:
    """It stops at the first item that passes."""
    if items.items is not None:
        return reduce(partial(_both, "||"), map(test, items.items), FALSE)
    each, _ = w.function([k.INT], lambda i: test(items.item(i)), "i")
    return w.run("exists_below", BOOL, items.turns.term, each)
