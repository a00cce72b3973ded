"""What a checkpoint needs to run its function again: its int refs as they were, and a result that can be copied."""

from collections.abc import Sequence
from functools import cache, partial

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Const
from nablam.lang.graphs import reachable
from nablam.lang.rewrite import Build
from nablam.lang.types import INT, NIL, Type, list_of, ref_of, tuple_of
from nablam.passes.ad.checkpoints.effects import is_cell
from nablam.passes.ad.floats import FloatWalker

COUNTER = ref_of(INT)
CYCLE = "the result of this checkpoint has a cycle, so it cannot be copied; call the function without `checkpoint`"


def snapshot(w: FloatWalker, values: Sequence[Atom]) -> Atom:
    """Each int ref in the values that is not in another cell, with what it holds."""

    @cache
    def matters(type_: Type) -> bool:
        return COUNTER in reachable([type_], lambda part: () if is_cell(part) else w.parts_of(part))

    def at(part: Atom, into: Build) -> Atom:
        return w.use("remember", saved, part) if part.type == COUNTER else into()

    saved = w.prim("ref", w.construct(list_of(tuple_of([COUNTER, INT])), NIL))
    for value in values:
        w.walk(value, matters, at, "remember")
    return w.prim("!", saved)


def refuse_cycles(w: FloatWalker, value: Atom, arrays: Sequence[Type]) -> Atom:
    """Brent's method, on the way down: an array is compared with the one above it whose depth is a power of two."""

    def at(array: Type, mark: Atom, depth: Atom, part: Atom, into: Build) -> Atom:
        if part.type != array:
            return into()
        above, level = w.prim("!", mark), w.prim("!", depth)
        w.use("descend", w.prim("==", above, part), level, Const(CYCLE))
        w.prim(":=", mark, w.branch(w.use("is_marked", level), lambda: part, lambda: above))
        w.prim(":=", depth, w.prim("+", level, Const(1)))
        into()
        w.prim(":=", mark, above)
        return w.prim(":=", depth, level)

    for array in arrays:
        mark, depth = w.prim("ref", w.emit(c.MakeArray(), (), array)), w.counter("depth")
        matters = cache(lambda type_, array=array: array in reachable([type_], w.parts_of))
        w.walk(value, matters, partial(at, array, mark, depth), "refuse_cycles")
    return NOTHING
