"""NumPy's arrays, as the tensors of the library.

An elementwise operation writes no loop. It leaves an array that is pending: the code for one item, and the arrays that
this reads. Whatever stores or reduces the array then makes one `Tensor.map` of it.

    (x - y) ** 2    becomes    Tensor.map2 (fun x_i y_i -> let t = x_i - y_i in t * t) (Tensor.delay x) (Tensor.delay y)

Vectors need less, and become a comprehension.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from attrs import evolve

from nablam.frontends import terms
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset import lists, scalars
from nablam.frontends.subset.kinds import INT, Array, Refused, Scalar, describe
from nablam.frontends.subset.lists import Iteration
from nablam.frontends.subset.writer import Code, Writer, constant, parts, static, tuple_code
from nablam.frontends.terms import NOTHING, call, fun, ints
from nablam.lang.parse import syntax as s


class Fused(NamedTuple):
    """`leaves` has the stored array for each variable that `statements` take for one of its items."""

    leaves: dict[str, Code]
    statements: list[s.Statement]
    item: s.Term


def kind_of(w: Writer, code: Code) -> Array:
    if not (kind := w.kinds.as_array(code.kind)):
        raise Refused(f"an array is needed here, not {describe(code.kind)}")
    return kind


def stored(w: Writer, code: Code) -> Code:
    """With nothing pending."""
    if isinstance(code.pending, Iteration):
        return lists.collected(w, code.pending, "stored")
    if not code.pending:
        return code
    kind = kind_of(w, code)
    if not kind.plain:
        return w.run("Tensor.store", kind, delayed(w, code))
    if not (line := _line(w, code)):
        return w.run("Tensor.flat", kind, call("Tensor.store", delayed(w, code)))
    return w.let(s.Comprehension(line.turn, line.length, line.item), kind)


def kept(w: Writer, code: Code) -> Code:
    """`stored`, for a value that may be used again. A list would not be used up as an iterator is."""
    if isinstance(code.pending, Iteration) and not code.pending.reusable:
        raise Refused("an iterator must be used where it is made", "make a list of it")
    return stored(w, code)


class _Line(NamedTuple):
    turn: s.Name
    length: s.Term
    item: s.Term


def _line(w: Writer, code: Code) -> _Line | None:
    """An expression on vectors, as a loop whose reads go up by one."""
    fused = code.pending or _leaf(code)
    if any(kind_of(w, leaf).rank != 1 or kind_of(w, leaf).loose for leaf in fused.leaves.values()):
        return None
    sizes = [length(w, leaf).term for leaf in fused.leaves.values()]
    n = reduce(lambda a, b: w.shared("Tensor.common_length", INT, a, b).term, sizes)
    index, reads = w.fresh("i"), list[s.Statement]()
    for name, leaf in fused.leaves.items():
        if kind_of(w, leaf).plain:
            data = w.run("Tensor.stretched", leaf.kind, n, leaf.term) if len(sizes) > 1 else leaf
            place: s.Term = index
        else:
            data, start = parts(w.run("Tensor.run", k.Tuple((leaf.kind, INT)), n, leaf.term))
            place = call("+", start.term, index)
        reads.append(terms.let(s.Name(name), call(".()", data.term, place)))
    return _Line(index, n, terms.block([*reads, *fused.statements], fused.item))


def _each(fused: Fused, names: Sequence[str]) -> s.Term:
    first, *rest = map(s.Name, names)
    others = [reduce(lambda inner, name: s.Tuple((name, inner)), rest[-2::-1], rest[-1])] if rest else []  # type: ignore[arg-type, return-value]
    return fun([first, *others], terms.block(fused.statements, fused.item))


def delayed(w: Writer, code: Code) -> s.Term:
    if k.scalar(code.kind):
        return call("Tensor.constant", code.term)
    if not code.pending:
        return call("Tensor.delay", _tensor(code))
    first, *rest = [delayed(w, leaf) for leaf in code.pending.leaves.values()]
    others = [reduce(lambda inner, leaf: call("Tensor.zip", leaf, inner), rest[::-1])] if rest else []
    return call("Tensor.map2" if rest else "Tensor.map", _each(code.pending, [*code.pending.leaves]), first, *others)


def _tensor(code: Code) -> s.Term:
    if k.scalar(code.kind):
        return call("Tensor.of_scalar", code.term)
    return call("Tensor.of_array", code.term) if getattr(code.kind, "plain", False) else code.term


def tensor(w: Writer, code: Code, loose: bool = False) -> s.Term:
    """A stored array, which has all the axes of its kind unless it may be `loose`."""
    code = stored(w, operand(w, code))
    return _tensor(code if loose else exact(w, code))


def exact(w: Writer, code: Code) -> Code:
    if not (isinstance(code.kind, Array) and code.kind.loose):
        return code
    return w.shared("with_rank", evolve(code.kind, loose=False), s.Literal(code.kind.rank), stored(w, code).term)


def made(w: Writer, term: s.Term, item: Scalar, rank: int) -> Code:
    """A tensor that nothing else holds."""
    if rank > 1:
        return w.let(term, Array(item, rank))
    return w.run("Tensor.flat", Array(item, 1, plain=True), term) if rank else w.run("only_item", item, term)


def view(w: Writer, function: str, code: Code, rank: int, *arguments: s.Term) -> Code:
    whole, item = tensor(w, code), kind_of(w, code).item
    if not rank:
        return made(w, call(function, *arguments, whole), item, 0)
    return w.shared(function, Array(item, rank), *arguments, whole)


def arranged(w: Writer, code: Code, rank: int, targets: Sequence[int]) -> Code:
    """Each axis goes to its target. The targets that none has are new axes of 1."""
    if [*targets] == [*range(rank)]:
        return code
    return view(w, "Tensor.arrange", code, rank, s.Literal(rank), ints(targets))


def only_item(w: Writer, code: Code) -> Code:
    """An array of one item stands for it."""
    if not isinstance(code.kind, Array):
        return code
    return w.run("only_item", code.kind.item, tensor(w, code, loose=True))


def shape_term(w: Writer, code: Code) -> s.Term:
    return w.shared("Tensor.shape", Array(k.INT64, 1, plain=True), tensor(w, code, loose=True)).term


def length(w: Writer, code: Code, axis: int = 0) -> Code:
    code = exact(w, stored(w, code))
    if kind_of(w, code).plain:
        return Code(call("Array.length", code.term), INT, natural=True)
    return w.shared(".()", INT, shape_term(w, code), s.Literal(axis))._replace(natural=True)


def shape(w: Writer, code: Code) -> Code:
    code = stored(w, operand(w, code))
    return tuple_code([length(w, code, axis) for axis in range(kind_of(w, code).rank)])


def lengths(w: Writer, code: Code) -> list[Code]:
    """A shape as NumPy takes it: an int, or a sequence of them."""
    listed = k.is_sequence(code.kind) or isinstance(code.kind, k.List)
    return [scalars.integer(each) for each in (lists.spelled_out(lists.over(w, code)) if listed else [code])]


def axes(code: Code, rank: int) -> list[int]:
    given = static(code, "an axis")
    for axis in (found := [*range(rank)] if given is None else [*given] if isinstance(given, tuple) else [given]):
        if k.scalar(k.Known(axis)) not in k.INTS or not -rank <= axis < rank:
            raise Refused(f"an array with {rank} ax{'i' if rank == 1 else 'e'}s has no axis {axis!r}")
    if len({axis % rank for axis in found}) < len(found):
        raise Refused("an axis is named twice")
    return [int(axis) % rank for axis in found]


def operand(w: Writer, code: Code, item: Scalar | None = None) -> Code:
    """What `numpy.asarray` gives, which may still be pending."""
    code = w.present(stored(w, code) if isinstance(code.pending, Iteration) else code)
    kind = kind_of(w, code)
    item = item or kind.item
    if k.scalar(code.kind):
        return code if item == kind.item else scalars.cast(w, code, item)
    if isinstance(code.kind, Array):
        return code if item == kind.item else elementwise(w, lambda x: scalars.cast(w, x, item), code)
    result = Array(item, kind.rank, plain=kind.rank == 1)
    if isinstance(code.kind, k.List):
        each = partial(scalars.cast, w, item=item) if kind.rank == 1 else partial(_as_part, w, item)
        rows = call("Array.map", w.function([lists.item_kind(w, code)], each)[0], lists.contents(w, code))
        return w.let(rows, result) if kind.rank == 1 else w.run("Tensor.stack", result, s.Literal(0), rows)
    if table := _table(code):
        flat = s.Array(tuple([scalars.cast(w, w.present(each), item).term for each in table[1]]))
        return w.let(flat, result) if kind.rank == 1 else w.run("Tensor.of_flat", result, ints(table[0]), flat)
    return w.run("Tensor.stack", result, s.Literal(0), s.Array(tuple([_as_part(w, item, p).term for p in parts(code)])))


def _as_part(w: Writer, item: Scalar, code: Code) -> Code:
    return Code(tensor(w, operand(w, code, item)), k.NONE)


def _table(code: Code) -> tuple[tuple[int, ...], list[Code]] | None:
    """The shape and the items of tuples of scalars."""
    if not k.is_sequence(code.kind):
        return ((), [code]) if k.scalar(getattr(code.kind, "present", code.kind)) else None
    rows = [row for part in parts(code) if (row := _table(part))]
    if len(rows) < len(parts(code)):
        return None
    if len({shape for shape, _ in rows}) > 1:
        raise Refused("the rows of this array differ in length")
    return (len(rows), *(rows[0][0] if rows else ())), [item for _, items in rows for item in items]


def elementwise(w: Writer, each: Callable[..., Code], *given: Code) -> Code:
    codes = [operand(w, code) for code in given]
    kinds = [code.kind for code in codes if isinstance(code.kind, Array)]
    if not kinds:
        return each(*codes)
    rank, fused, items = max(kind.rank for kind in kinds), Fused({}, [], NOTHING), []
    for code in codes:
        if not isinstance(code.kind, Array):
            items.append(w.named(code))
            continue
        # What is broadcast would be computed again for each row.
        own = code.pending if code.pending and code.kind.rank == rank else _leaf(stored(w, code))
        fused.leaves.update(own.leaves)
        fused.statements.extend(own.statements)
        items.append(Code(own.item, code.kind.item))
    outer, env, w.statements, w.env = w.statements, w.env, fused.statements, dict(w.env)
    try:
        result = each(*items)
    finally:
        w.statements, w.env = outer, env
    loose = all(kind.loose for kind in kinds if kind.rank == rank)
    kind = Array(k.numpy_item(scalars.kind_of(result)), rank, rank == 1 and not loose, loose)
    return Code(NOTHING, kind, pending=fused._replace(item=terms.located(result.term, w.span)))


def _leaf(code: Code) -> Fused:
    assert isinstance(code.term, s.Name)
    stem, _, number = code.term.name.partition("#")
    name = f"{stem or 'item'}_i#{number}"
    return Fused({name: code}, [], s.Name(name))


def reduced(w: Writer, code: Code, axis: Code, keepdims: Code, reducer: s.Term) -> Code:
    """`reducer` takes a length and a function of the index. It must not matter how the items are grouped."""
    kind = kind_of(w, code)
    chosen, keep = sorted(axes(axis, kind.rank)), static(keepdims, "`keepdims`")
    if not chosen:
        return elementwise(w, lambda item: item, code)
    code = code if axis.value is None and not keep else exact(w, code)
    if line := _line(w, code):
        code = w.let(call(reducer, line.length, fun([line.turn], line.item)), kind.item)
    elif len(chosen) == kind.rank:
        code = w.run("Tensor.reduce", kind.item, reducer, reducer, delayed(w, code))
    else:
        for done, own in enumerate(chosen[::-1], 1):
            code = made(w, call("Tensor.along", s.Literal(own), reducer, delayed(w, code)), kind.item, kind.rank - done)
    return arranged(w, code, kind.rank, [a for a in range(kind.rank) if a not in chosen]) if keep else code


def zero(item: Scalar) -> s.Term:
    return constant(False if item == k.BOOL else 0 if item in k.INTS else 0.0).term
