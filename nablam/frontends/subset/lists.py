"""Python's lists, and whatever else a `for` goes over. A list is an array, or if any code may change its length, a ref
to an array with room to spare and a ref to that length."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.kinds import INT, Kind, Refused, describe
from nablam.frontends.subset.scalars import integer, number
from nablam.frontends.subset.writer import Code, Writer, constant, parts, tuple_code
from nablam.frontends.terms import call
from nablam.lang.parse import syntax as s

LONGEST_UNROLLED = 64
ITERATOR = k.Iterator()


class Iteration(NamedTuple):
    """The number of turns and the item for an index. With `items`, each turn has code of its own.

    `watched` are the lists that must not change in length meanwhile.
    """

    turns: Code
    item: Callable[[Code], Code]
    items: Sequence[Code] | None = None
    watched: tuple[Code, ...] = ()
    reusable: bool = True


def unrolled(w: Writer, items: Sequence[Code]) -> Iteration:
    return Iteration(constant(len(items)), lambda i: item(w, of_items(w, items, "unrolled"), i), items)


def item_kind(w: Writer, code: Code) -> Kind:
    assert isinstance(code.kind, k.List)
    return w.kinds[w.kinds.key(code.kind, "item")]


def grows(w: Writer, code: Code) -> bool:
    return isinstance(code.kind, k.List) and w.kinds.grows(code.kind)


def new_kind(w: Writer, length: Code, *site: Hashable) -> k.List:
    kind = k.List(w.kinds.label(w.site("list", *site)))
    w.kinds.widen(w.kinds.key(kind, "length"), length.kind if isinstance(length.kind, k.Known) else INT)
    return kind


def as_item(w: Writer, kind: k.List, code: Code) -> s.Term:
    """Where items do not agree, a display may still serve as a list of fixed length."""
    try:
        return w.convert(code, w.kinds.widen(w.kinds.key(kind, "item"), k.general(w.kinds.storable(code.kind)))).term
    except Refused as refusal:
        root = w.kinds.root(kind.label)
        refusal.remedies += tuple([("fixed", site) for site, own in w.kinds.sites.items() if w.kinds.root(own) == root])
        raise


def of_array(w: Writer, kind: k.List, array: s.Term) -> Code:
    return w.let(call("growing", array) if w.kinds.grows(kind) else array, kind)


def of_items(w: Writer, items: Sequence[Code], *site: Hashable) -> Code:
    if ("fixed", w.site("list", *site)) in w.kinds.choices and site != ("unrolled",):
        return tuple_code(items, k.FIXED_LIST)
    kind = new_kind(w, constant(len(items)), *site)
    return of_array(w, kind, s.Array(tuple([as_item(w, kind, code) for code in items])))


def collected(w: Writer, iteration: Iteration, *site: Hashable) -> Code:
    if iteration.items is not None:
        return of_items(w, iteration.items, *site)
    kind, index = new_kind(w, iteration.turns, *site), w.fresh("i")
    each = w.nested(lambda: as_item(w, kind, iteration.item(Code(index, INT, natural=True))))
    return of_array(w, kind, s.Comprehension(index, iteration.turns.term, each))


def contents(w: Writer, code: Code) -> s.Term:
    """A list's items as an array, to be read at once."""
    return w.run("grown", code.kind, code.term).term if grows(w, code) else code.term


def length(w: Writer, code: Code) -> Code:
    assert isinstance(code.kind, k.List)
    if w.kinds.grows(code.kind):
        return w.run("!", INT, call("snd", code.term))._replace(natural=True)
    known = w.kinds[w.kinds.key(code.kind, "length")]
    return constant(known.value) if isinstance(known, k.Known) else Code(call("Array.length", code.term), INT, True)


def item(w: Writer, code: Code, index: Code) -> Code:
    function = "growing_item" if grows(w, code) else ".()" if index.natural else "item"
    return w.run(function, item_kind(w, code), code.term, integer(number(index)).term)


def store(w: Writer, code: Code, index: Code, value: Code) -> None:
    assert isinstance(code.kind, k.List)
    function = "set_growing_item" if grows(w, code) else ".()<-" if index.natural else "set_item"
    w.write(function, code.term, integer(number(index)).term, as_item(w, code.kind, value))


def resized(w: Writer, code: Code) -> k.List:
    """Say that the length of this list changes."""
    if not isinstance(code.kind, k.List):
        hint = "a list whose items differ in type is fixed" * (getattr(code.kind, "form", None) == k.FIXED_LIST)
        raise Refused(f"{describe(code.kind)} cannot change in length", hint)
    w.kinds.widen(w.kinds.key(code.kind, "grows"), k.NONE)
    return code.kind


def extend(w: Writer, code: Code, iteration: Iteration) -> None:
    kind = resized(w, code)
    if iteration.items is not None:
        more: s.Term = s.Array(tuple([as_item(w, kind, each) for each in iteration.items]))
    else:
        index = w.fresh("i")
        each = w.nested(lambda: as_item(w, kind, iteration.item(Code(index, INT, natural=True))))
        more = s.Comprehension(index, iteration.turns.term, each)
    w.write("extend", code.term, more)


def joined(w: Writer, one: Code, other: Code) -> Code:
    """`one + other`"""
    first, second = over(w, one), over(w, other)
    if isinstance(first.turns.kind, k.Known) and isinstance(second.turns.kind, k.Known):
        with_length = first.turns.value + second.turns.value
        if with_length <= LONGEST_UNROLLED:
            return of_items(w, [*spelled_out(first), *spelled_out(second)])
    kind = new_kind(w, Code(s.Wildcard(), INT))
    halves = [collected(w, half, index) for index, half in enumerate([first, second])]
    for half in halves:
        w.kinds.join(kind, half.kind)
    return of_array(w, kind, call("Array.append", *[contents(w, half) for half in halves]))


def over(w: Writer, code: Code) -> Iteration:
    """For a list or a tuple."""
    if isinstance(code.kind, k.List):
        return Iteration(length(w, code), partial(item, w, code), watched=(code,) * grows(w, code))
    return unrolled(w, parts(code))


def spelled_out(iteration: Iteration) -> Sequence[Code]:
    if iteration.items is not None:
        return iteration.items
    if not isinstance(iteration.turns.kind, k.Known) or iteration.turns.value > LONGEST_UNROLLED:
        raise Refused("the number of these items must be a constant", "use a tuple", remedies=("ints",))
    return [iteration.item(constant(index)) for index in range(iteration.turns.value)]


def itself(index: Code) -> Code:
    """The item of `range(n)`."""
    return index
