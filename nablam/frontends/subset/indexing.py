"""Reading and assigning `whole[index]`, and going through what a `for` can go through."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nablam.frontends.subset import arrays, lists, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.kinds import BOOL, INT, INT64, Array, Refused, describe
from nablam.frontends.subset.lists import Iteration
from nablam.frontends.subset.writer import NONE, Code, Writer, constant, fields, parts, static, tuple_code
from nablam.frontends.terms import call, option
from nablam.lang.parse import syntax as s

EVERYTHING = tuple_code([NONE] * 3, k.SLICE)
_INDICES = Array(INT64, 1, plain=True)


def _form(code: Code) -> object:
    return getattr(code.kind, "form", None)


def is_dict(code: Code) -> bool:
    return getattr(_form(code), "maker", None) is dict


def is_int(code: Code) -> bool:
    return k.scalar(code.kind) in k.INTS


def as_indices(index: Code) -> list[Code]:
    return parts(index) if _form(index) == k.TUPLE else [index]


def _bounds(w: Writer, index: Code) -> list[s.Term]:
    start, stop, step = parts(index)
    ends = [option(None if end.value is None else scalars.integer(w.present(end)).term) for end in (start, stop)]
    return [*ends, s.Literal(1) if step.value is None else scalars.integer(w.present(step)).term]


def _range(w: Writer, whole: Code, index: Code) -> Iteration:
    """The indices of a slice of a list."""
    found = w.run("slice_range", k.Tuple((INT, INT, INT)), lists.length(w, whole).term, *_bounds(w, index))
    first, count, step = parts(found)
    return Iteration(count, lambda i: Code(call("+", first.term, call("*", i.term, step.term)), INT, natural=True))


def read(w: Writer, whole: Code, index: Code) -> Code:
    if isinstance(whole.kind, Array):
        return _place(w, whole, index).read()
    if isinstance(whole.kind, k.List):
        if _form(index) == k.SLICE:
            indices = _range(w, whole, index)
            if all(isinstance(code.kind, k.Known) for code in [lists.length(w, whole), *parts(index)]):
                count = len(range(lists.length(w, whole).value)[slice(*[part.value for part in parts(index)])])
                indices = indices._replace(turns=constant(count))
            return lists.collected(w, indices._replace(item=lambda i: lists.item(w, whole, indices.item(i))))
        first, *rest = as_indices(index)
        if rest and not all(map(is_int, [first, *rest])):
            raise Refused("an index of a list is an int or a slice", "make an array of it with `numpy.array`")
        row = lists.item(w, whole, first)
        return read(w, w.present(row), rest[0] if len(rest) == 1 else tuple_code(rest)) if rest else row
    if is_dict(whole):
        if (key := static(index, "a key")) not in fields(whole):
            raise Refused(f"there is no key {key!r} in {describe(whole.kind)}")
        return fields(whole)[key]
    if not (k.is_sequence(whole.kind) or isinstance(whole.value, str)):
        raise Refused(f"{describe(whole.kind)} has no items")
    items = whole.value if isinstance(whole.value, str) else parts(whole)
    if _form(index) == k.SLICE:
        chosen = items[slice(*[static(part, "a bound of this slice") for part in parts(index)])]
        form = k.FIXED_LIST if _form(whole) == k.FIXED_LIST else k.TUPLE
        return constant(chosen) if isinstance(chosen, str) else tuple_code(chosen, form)
    if not isinstance(index.kind, k.Known):
        return iteration(w, whole).item(index)
    if not -len(items) <= scalars.integer(scalars.number(index)).value < len(items):
        raise Refused(f"{describe(whole.kind)} has no item {index.value}")
    return constant(found) if isinstance(found := items[index.value], str) else found


def write(w: Writer, whole: Code, index: Code, value: Code) -> None:
    if isinstance(whole.kind, Array):
        _place(w, whole, index).write(value)
    elif not isinstance(whole.kind, k.List):
        hint = "only the function that makes a dict may assign to it, before any other use" * is_dict(whole)
        hint = hint or "a list whose items differ in type is fixed" * (_form(whole) == k.FIXED_LIST)
        raise Refused(f"the items of {describe(whole.kind)} cannot be assigned", hint)
    elif _form(index) == k.SLICE:
        values, indices, i = lists.collected(w, iteration(w, value)), _range(w, whole, index), w.fresh("i")
        same = call("=", indices.turns.term, lists.length(w, values).term)
        w.require(same, "a slice of a list can only be assigned as many items as it has")

        def each(i: Code) -> s.Term:
            lists.store(w, whole, indices.item(i), lists.item(w, values, i))
            return NONE.term

        body = w.nested(lambda: each(Code(i, INT, natural=True)))
        w.emit(s.For(i, s.Literal(0), call("-", indices.turns.term, s.Literal(1)), 1, body))
    elif len(indices_ := as_indices(index)) > 1:
        write(w, w.present(lists.item(w, whole, indices_[0])), tuple_code(indices_[1:]), value)
    else:
        lists.store(w, whole, indices_[0], arrays.stored(w, value))


class Place(NamedTuple):
    read: Callable[[], Code]
    write: Callable[[Code], None]


def fill(w: Writer, target: Code, value: Code) -> None:
    """`target[...] = value`"""
    values = arrays.delayed(w, arrays.operand(w, value, arrays.kind_of(w, target).item))
    w.write("Tensor.assign", arrays.tensor(w, target, loose=True), values)


def _place(w: Writer, whole: Code, index: Code) -> Place:
    whole = arrays.exact(w, arrays.stored(w, whole))
    kind, indices = arrays.kind_of(w, whole), as_indices(index)
    if len(indices) == kind.rank and all(map(is_int, indices)):
        return _item(w, whole, kind, indices)
    chosen, places = select(w, whole, indices)
    if not places:
        return Place(
            lambda: chosen if arrays.kind_of(w, chosen).rank else arrays.only_item(w, chosen), partial(fill, w, chosen)
        )
    taken = call("Tensor.take", places.term, arrays.tensor(w, whole))
    return Place(
        lambda: arrays.made(w, taken, kind.item, arrays.kind_of(w, places).rank),
        lambda value: put(w, whole, places, value, lambda _, new: new),
    )


def put(w: Writer, whole: Code, places: Code, value: Code, each: Callable[[Code, Code], Code]) -> None:
    item, value = arrays.kind_of(w, whole).item, arrays.operand(w, value)
    f, _ = w.function([item, arrays.kind_of(w, value).item], lambda old, new: scalars.cast(w, each(old, new), item))
    w.write("Tensor.put", f, places.term, arrays.tensor(w, whole), arrays.delayed(w, value))


def _item(w: Writer, whole: Code, kind: Array, indices: Sequence[Code]) -> Place:
    if kind.plain:
        get, set_ = (".()", ".()<-") if indices[0].natural else ("item", "set_item")
        place = [whole.term, indices[0].term]
    else:
        get, set_, place = "Tensor.peek", "Tensor.poke", [call("Tensor.cursor", whole.term)]
        for index in indices:
            place = [call("Tensor.advance", index.term, *place)]

    def assign(value: Code) -> None:
        w.write(set_, *place, scalars.cast(w, arrays.only_item(w, arrays.operand(w, value)), kind.item).term)

    return Place(lambda: w.run(get, kind.item, *place), assign)


def select(w: Writer, whole: Code, given: Sequence[Code]) -> tuple[Code, Code | None]:
    """The view that slices and ints give; and if arrays are among the indices, the places that they choose."""
    kind = arrays.kind_of(w, whole)
    basic = [code.value is None or code.value is ... or _form(code) == k.SLICE for code in given]
    codes = [code if simple else _index(w, code) for code, simple in zip(given, basic, strict=True)]
    widths = [_width(code) for code in codes]
    if sum(widths) > kind.rank or sum(code.value is ... for code in codes) > 1:
        raise Refused(f"these are too many indices for {describe(kind)}")
    advanced = any(isinstance(code.kind, Array) for code in codes)
    chosen, rank, axis, source = whole, kind.rank, 0, 0
    results: list[int | None] = []  # For each axis of the result that no array chooses, that of `chosen`, if any.
    taken: dict[int, Code] = {}
    first = None
    for code, simple, width in zip([*codes, constant(...)], [*basic, True], [*widths, 0], strict=True):
        if code.value is None:
            results.append(None)
        elif code.value is ...:
            width = min(kind.rank - sum(widths), rank - axis)
            results += range(axis, axis := axis + width)
        elif simple:
            if code.kind != EVERYTHING.kind:
                chosen = arrays.view(w, "Tensor.slice", chosen, rank, s.Literal(axis), *_bounds(w, code))
            results.append(axis)
            axis += 1
        elif not advanced:
            rank -= 1
            chosen = w.shared(
                "Tensor.pick", Array(kind.item, rank), s.Literal(axis), code.term, arrays.tensor(w, chosen)
            )
        else:
            first = len(results) if first is None else first
            taken |= enumerate(_chosen_by(w, code, whole, source), axis)
            axis += width
        source += width
    targets = [[*taken].index(a) if a in taken else len(taken) + results.index(a) for a in range(rank)]
    chosen = arrays.arranged(w, chosen, len(taken) + len(results), targets)
    if first is None:
        return chosen, None
    width = max(arrays.kind_of(w, code).rank for code in taken.values())
    rank, tensors = width + len(results), s.Array(tuple([arrays.tensor(w, code) for code in taken.values()]))
    places = w.run("Tensor.places", Array(INT64, rank), tensors, arrays.tensor(w, chosen))
    spots = [position for position, simple in enumerate(basic) if not simple]
    first = first if spots[-1] - spots[0] < len(spots) else 0  # With a slice between them, their axes come first.
    return chosen, arrays.arranged(
        w, places, rank, [*range(first, first + width), *range(first), *range(first + width, rank)]
    )


def _index(w: Writer, code: Code) -> Code:
    code = arrays.stored(w, w.present(code))
    empty = isinstance(code.kind, k.Tuple) and not code.kind.parts
    code = (
        code if is_int(code) else arrays.exact(w, arrays.stored(w, arrays.operand(w, code, INT64 if empty else None)))
    )
    if not is_int(code) and getattr(code.kind, "item", None) not in (BOOL, INT64):
        raise Refused(f"an int is needed here, not {describe(code.kind)}")
    return code


def _width(code: Code) -> int:
    """How many axes an index is for."""
    if isinstance(code.kind, Array) and code.kind.item == BOOL:
        return code.kind.rank
    return int(code.value is not None and code.value is not ...)


def nonzero(w: Writer, mask: Code) -> list[Code]:
    rank = arrays.kind_of(w, mask).rank
    found = w.run("Tensor.nonzero", k.Items(_INDICES), arrays.tensor(w, arrays.operand(w, mask, BOOL)))
    return [w.run(".()", _INDICES, found.term, s.Literal(axis)) for axis in range(rank)]


def _chosen_by(w: Writer, code: Code, whole: Code, axis: int) -> list[Code]:
    if getattr(code.kind, "item", None) != BOOL:
        return [code]
    for own in range(_width(code)):
        fits = scalars.compare(ast.Eq(), arrays.length(w, code, own), arrays.length(w, whole, axis + own))
        w.require(fits.term, "the mask does not have the shape of the axes that it is for")
    return nonzero(w, code)


def iteration(w: Writer, code: Code) -> Iteration:
    if isinstance(code.pending, Iteration):
        return code.pending
    code = arrays.stored(w, w.present(code))
    if isinstance(code.kind, Array):
        return Iteration(arrays.length(w, code), partial(read, w, code))
    if isinstance(code.kind, k.List) or k.is_sequence(code.kind):
        return lists.over(w, code)
    if is_dict(code) or isinstance(code.value, str):
        return lists.unrolled(w, [constant(key) for key in (fields(code) if is_dict(code) else code.value)])
    raise Refused(f"{describe(code.kind)} has no items")


def unpacked(w: Writer, code: Code, count: int) -> Sequence[Code]:
    items = iteration(w, code)
    if items.items is None:
        w.emit(call("check_count", s.Literal(count), items.turns.term))
        return [items.item(constant(index)) for index in range(count)]
    if len(items.items) != count:
        raise Refused(f"{len(items.items)} values cannot be unpacked into {count}")
    return items.items


def is_shared(whole: Code, index: Code) -> bool:
    """Whether a change to the array or list `whole[index]` is a change to `whole`."""
    basic = [is_int(code) or code.value in (None, ...) or _form(code) == k.SLICE for code in as_indices(index)]
    return all(basic) if isinstance(whole.kind, Array) else _form(index) != k.SLICE
