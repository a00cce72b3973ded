"""The functions of NumPy that make arrays, measure them, and give them other shapes."""

import ast
from collections.abc import Sequence
from functools import partial

import numpy as np

from nablam.frontends.subset import arrays, indexing, lists, operators, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.functions.elementwise import count, item_of
from nablam.frontends.subset.functions.table import defines
from nablam.frontends.subset.kinds import FLOAT64, INT, INT64, Array, Refused
from nablam.frontends.subset.writer import NONE, TRUE, Code, Writer, constant, parts, static, tuple_code
from nablam.frontends.terms import call
from nablam.lang.parse import syntax as s

ZERO, ONE = constant(0), constant(1)


def _rank(w: Writer, a: Code) -> int:
    return arrays.kind_of(w, a).rank


def _ints(codes: Sequence[Code]) -> s.Term:
    return s.Array(tuple([code.term for code in codes]))


# ---- Measuring ----


@defines("ndim", fuses=True)
def _ndim(w: Writer, a: Code) -> Code:
    loose = arrays.kind_of(w, a).loose
    return Code(call("Array.length", arrays.shape_term(w, a)), INT) if loose else constant(_rank(w, a))


defines("shape")(arrays.shape)
defines("size", fuses=True)(lambda w, a, axis=NONE: count(w, a, axis)._replace(natural=True) if _rank(w, a) else ONE)


def list_shape(w: Writer, whole: Code) -> Code:
    """A list may be passed where the code was written for an array."""
    length = lists.length(w, whole)
    if not isinstance(lists.item_kind(w, whole), k.List | Array):
        return tuple_code([length])

    def inner() -> Code:
        first = lists.item(w, whole, ZERO)
        return list_shape(w, first) if isinstance(first.kind, k.List) else arrays.shape(w, first)

    none = tuple_code([ZERO] * (_rank(w, whole) - 1))
    return tuple_code([length, *parts(w.choose(scalars.truth(length), inner, lambda: none, whole.kind))])


# ---- Making ----


@defines("full")
def _full(w: Writer, shape: Code, fill_value: Code, dtype: Code = NONE) -> Code:
    value, lengths = arrays.operand(w, fill_value, item_of(dtype)), arrays.lengths(w, shape)
    item = arrays.kind_of(w, value).item
    if not k.scalar(value.kind):
        return _array(w, _broadcast_to(w, value, shape))
    if len(lengths) > 1:
        return w.run("Tensor.make", Array(item, len(lengths)), _ints(lengths), value.term)
    value = scalars.cast(w, value, item)
    return w.run("Array.make", Array(item, 1, plain=True), lengths[0].term, value.term) if lengths else value


@defines("asarray asanyarray", fuses=True)
def _asarray(w: Writer, a: Code, dtype: Code = NONE) -> Code:
    a = arrays.operand(w, a, item_of(dtype))
    return a if isinstance(a.kind, Array) or a.kind == k.BOOL else scalars.cast(w, a, arrays.kind_of(w, a).item)


@defines("array copy ndarray.astype", fuses=True)
def _array(w: Writer, a: Code, dtype: Code = NONE, *, copy: Code = TRUE, ndmin: Code = ZERO) -> Code:
    shared = isinstance(a.kind, Array) and not (code := _asarray(w, a, dtype)).pending
    code = code if isinstance(a.kind, Array) else _asarray(w, a, dtype)
    if shared and static(copy, "`copy`"):
        code = arrays.elementwise(w, lambda item: item, code)
    rank, least = _rank(w, code), static(ndmin, "`ndmin`")
    return arrays.arranged(w, code, least, range(least - rank, least)) if least > rank else code


for _name in ("float64", "float32", "int64", "int32", "bool_"):
    defines(_name, fuses=True)(lambda w, a, name=_name: _asarray(w, a, constant(name.strip("_"))))
defines("real", fuses=True)(lambda w, val: arrays.operand(w, val))


@defines("arange")
def _arange(w: Writer, start: Code = ZERO, stop: Code = NONE, step: Code = ONE, dtype: Code = NONE) -> Code:
    bounds = [ZERO, start, step] if stop.value is None else [start, stop, step]
    item = k.numpy_item(INT, *map(scalars.kind_of, bounds))
    terms = [scalars.cast(w, code, item).term for code in bounds]
    made = w.run("int_range" if item == INT64 else "float_range", Array(item, 1, plain=True), *terms)
    return arrays.operand(w, made, item_of(dtype))


def indexed(w: Writer, maker: object, index: Code) -> Code:
    """`r_`, `c_`, `mgrid` and `ogrid`, for which a slice is a range."""

    def line(code: Code) -> Code:
        if getattr(code.kind, "form", None) != k.SLICE:
            return code
        start, stop, step = parts(code)
        if stop.value is None:
            raise Refused("this range needs an end")
        return _arange(w, ZERO if start.value is None else start, stop, ONE if step.value is None else step)

    lines = [line(code) for code in indexing.as_indices(index)]
    if maker is np.r_ or maker is np.c_:
        rank = 1 if maker is np.r_ else 2
        wide = [arrays.arranged(w, a, rank, range(_rank(w, a))) if _rank(w, a) < rank else a for a in lines]
        return _joined("Tensor.concatenate", 0, w, tuple_code(wide), constant(1 - rank))
    if getattr(index.kind, "form", None) == k.SLICE:
        return lines[0]
    item = k.numpy_item(*[arrays.kind_of(w, code).item for code in lines])
    options = {"indexing": constant("ij"), "sparse": constant(maker is np.ogrid)}
    grids = w.apply(constant(np.meshgrid), [arrays.operand(w, code, item) for code in lines], options)
    return grids if maker is np.ogrid else w.apply(constant(np.stack), [grids])


@defines("ndarray.item")
def _item(w: Writer, a: Code) -> Code:
    own = arrays.only_item(w, a)
    return Code(own.term, {INT64: INT, FLOAT64: k.FLOAT}.get(scalars.kind_of(own), own.kind))


@defines("ndarray.tolist")
def _tolist(w: Writer, a: Code) -> Code:
    if not (rank := _rank(w, a)):
        return _item(w, a)
    rows = indexing.iteration(w, a)
    return lists.collected(w, rows._replace(item=lambda i: _tolist(w, rows.item(i))), rank)


defines("nonzero")(lambda w, a: tuple_code(indexing.nonzero(w, a)))

# ---- Views ----


def _in_rows(order: Code) -> None:
    if order.value not in ("C", None):
        raise Refused("only the order `C` is translated")


@defines("reshape")
def _reshape(w: Writer, a: Code, shape: Code = NONE, order: Code = NONE, *, newshape: Code = NONE) -> Code:
    lengths = arrays.lengths(w, newshape if shape.value is None else shape)
    if order.value == "F":
        return _transpose(w, _reshape(w, _transpose(w, a), tuple_code(lengths[::-1])))
    _in_rows(order)
    kind, whole = Array(arrays.kind_of(w, a).item, len(lengths)), arrays.tensor(w, a, loose=True)
    reshaped = w.run("Tensor.reshape", kind, _ints(lengths), whole)
    return reshaped if lengths else arrays.only_item(w, reshaped)


@defines("ravel")
def _ravel(w: Writer, a: Code, order: Code = NONE) -> Code:
    if order.value == "F":
        return _ravel(w, _transpose(w, a))
    _in_rows(order)
    kind = arrays.kind_of(w, a := arrays.operand(w, a))
    return a if kind.plain else w.run("Tensor.ravel", Array(kind.item, 1), arrays.tensor(w, a, loose=True))


@defines("ndarray.flatten")
def _flatten(w: Writer, a: Code, order: Code = NONE) -> Code:
    if order.value == "F":
        return _flatten(w, _transpose(w, a))
    _in_rows(order)
    return w.run("Tensor.to_array", Array(arrays.kind_of(w, a).item, 1, plain=True), arrays.tensor(w, a, loose=True))


@defines("transpose")
def _transpose(w: Writer, a: Code, axes: Code = NONE) -> Code:
    rank, a = _rank(w, a), arrays.operand(w, a)
    order = [*range(rank)][::-1] if axes.value is None else arrays.axes(axes, rank)
    if len(order) != rank:
        raise Refused(f"these are {len(order)} axes, and the array has {rank}")
    return arrays.arranged(w, a, rank, [order.index(axis) for axis in range(rank)])


def _as_one(codes: Sequence[Code]) -> Code:
    return tuple_code(codes) if len(codes) > 1 else codes[0] if codes else NONE


defines("ndarray.reshape")(lambda w, a, *shape, order=NONE: _reshape(w, a, _as_one(shape), order))
defines("ndarray.transpose")(lambda w, a, *axes: _transpose(w, a, _as_one(axes)))


@defines("moveaxis")
def _moveaxis(w: Writer, a: Code, source: Code, destination: Code) -> Code:
    rank = _rank(w, a)
    sources, destinations = arrays.axes(source, rank), arrays.axes(destination, rank)
    if len(sources) != len(destinations):
        raise Refused("there must be a destination for each axis that is moved")
    moved = dict(zip(sources, destinations, strict=True))
    others = iter([axis for axis in range(rank) if axis not in moved.values()])
    return arrays.arranged(w, a, rank, [moved[axis] if axis in moved else next(others) for axis in range(rank)])


@defines("swapaxes")
def _swapaxes(w: Writer, a: Code, axis1: Code, axis2: Code) -> Code:
    rank = _rank(w, a)
    (one,), (other,) = arrays.axes(axis1, rank), arrays.axes(axis2, rank)
    return arrays.arranged(w, a, rank, [{one: other, other: one}.get(axis, axis) for axis in range(rank)])


@defines("expand_dims")
def _expand_dims(w: Writer, a: Code, axis: Code) -> Code:
    rank = _rank(w, a) + (len(parts(axis)) if k.is_sequence(axis.kind) else 1)
    return arrays.arranged(w, a, rank, [own for own in range(rank) if own not in arrays.axes(axis, rank)])


@defines("squeeze")
def _squeeze(w: Writer, a: Code, axis: Code = NONE) -> Code:
    kind = arrays.kind_of(w, a)
    if axis.value is None:  # How many axes are left is known only at run time.
        return w.run("squeezed", Array(kind.item, kind.rank, loose=True), arrays.tensor(w, a, True)) if kind.rank else a
    kept = [own for own in range(kind.rank) if own not in arrays.axes(axis, kind.rank)]
    targets = [kept.index(own) if own in kept else -1 for own in range(kind.rank)]
    return arrays.arranged(w, a, len(kept), targets)


@defines("diagonal")
def _diagonal(w: Writer, a: Code, offset: Code = ZERO, axis1: Code = ZERO, axis2: Code = ONE) -> Code:
    rank = _rank(w, a)
    pair = arrays.axes(tuple_code([axis1, axis2]), rank)
    if offset.value != 0:
        for axis, start in zip(pair, [operators.unary(w, ast.USub(), offset), offset], strict=True):
            part = tuple_code([w.apply(constant(max), [start, ZERO]), NONE, NONE], k.SLICE)
            a = indexing.read(w, arrays.operand(w, a), tuple_code([*[indexing.EVERYTHING] * axis, part]))
    others = [axis for axis in range(rank) if axis not in pair]
    return arrays.arranged(w, a, rank - 1, [rank - 2 if axis in pair else others.index(axis) for axis in range(rank)])


@defines("broadcast_to")
def _broadcast_to(w: Writer, array: Code, shape: Code) -> Code:
    lengths = arrays.lengths(w, shape)
    return arrays.view(w, "Tensor.stretch", array, len(lengths), _ints(lengths))


@defines("numpy.lib.stride_tricks.sliding_window_view")
def _windows(w: Writer, x: Code, window_shape: Code, axis: Code = NONE) -> Code:
    for own, size in zip(arrays.axes(axis, _rank(w, x)), arrays.lengths(w, window_shape), strict=False):
        x = arrays.view(w, "Tensor.windows", x, _rank(w, x) + 1, s.Literal(own), size.term, ONE.term, ONE.term)
    return x


# ---- Joining ----


def _joined(function: str, new_axes: int, w: Writer, arrays_: Code, /, axis: Code = ZERO) -> Code:
    items = indexing.iteration(w, arrays_)

    def own(code: Code) -> Code:
        return _ravel(w, code) if axis.value is None else arrays.operand(w, code)

    if items.items is not None:
        codes = [own(code) for code in items.items]
        kinds = [arrays.kind_of(w, code) for code in codes]
        if len({kind.rank for kind in kinds}) != 1:
            raise Refused("arrays that are joined must have the same number of axes")
        kind = Array(k.numpy_item(*[kind.item for kind in kinds]), kinds[0].rank)
        tensors: s.Term = s.Array(tuple([arrays.tensor(w, arrays.operand(w, code, kind.item)) for code in codes]))
    else:

        def each(i: Code) -> Code:
            code = own(items.item(i))
            return Code(arrays.tensor(w, code), arrays.kind_of(w, code))

        part, found = w.function([INT], each, "i")
        assert isinstance(found, Array)
        kind, tensors = found, call("Array.init", items.turns.term, part)
    (number,) = arrays.axes(ZERO if axis.value is None else axis, kind.rank + new_axes)
    return arrays.made(w, call(function, s.Literal(number), tensors), kind.item, kind.rank + new_axes)


defines("concatenate", fuses=True)(partial(_joined, "Tensor.concatenate", 0))
defines("stack", fuses=True)(partial(_joined, "Tensor.stack", 1))
