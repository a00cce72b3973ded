"""A value as another kind: one that its own has been joined into, or the plain data that crosses a boundary.

As data, a list is an array, and an array with several axes is its items and its shape. A program takes and gives data,
and so does a derivative.
"""

from collections.abc import Callable, Hashable

from nablam.frontends import terms
from nablam.frontends.subset import arrays, indexing, lists, scalars
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.kinds import BOOL, FLOAT, FLOAT64, INT64, Array, Items, Kind, Refused
from nablam.frontends.subset.writer import NEVER, NONE, Code, Writer, constant, parts, tuple_code
from nablam.frontends.terms import NOTHING, call, pack
from nablam.lang.parse import syntax as s

SHAPE = Array(INT64, 1, plain=True)


def convert(w: Writer, code: Code, wanted: Kind) -> Code:
    code = arrays.stored(w, code)
    if code.kind == wanted:
        return code
    match wanted:
        case k.Maybe(absent, present):
            if code.kind == absent:
                return Code(pack([s.Literal(False), placeholder(w, present)]), wanted)
            if getattr(code.kind, "absent", None) != absent:
                return Code(pack([s.Literal(True), convert(w, code, present).term]), wanted)
            flag, value = parts(code)
            if w.kinds.held(value.kind) != w.kinds.held(present) or isinstance(value.kind, Array | k.Tuple):
                changed = w.nested(lambda: convert(w, value, present).term)
                value = w.let(s.If(flag.term, changed, placeholder(w, present)), present)
            return Code(pack([flag.term, convert(w, value, present).term]), wanted)
        case k.Scalar():
            exact = isinstance(code.kind, k.Known) and float(code.value) == code.value
            if wanted == k.NUMBER and k.scalar(code.kind) in k.INTS and not exact:
                return w.run("exactly", wanted, code.term)
            return scalars.cast(w, code, wanted)
        case k.Tuple(kinds, form):
            return tuple_code([convert(w, *pair) for pair in zip(parts(code), kinds, strict=True)], form)
        case Array(item, plain=plain):
            code = arrays.stored(w, arrays.operand(w, code, item))
            return Code(code.term, wanted) if plain else w.let(arrays.tensor(w, code, loose=True), wanted)
        case k.Function() if not isinstance(code.kind, k.Function):
            return w.let(_as_lambda(w, code, wanted), wanted)
    return Code(code.term, wanted)


def _as_lambda(w: Writer, code: Code, wanted: k.Function) -> s.Term:
    """It takes all that any of the functions that it meets is called with."""
    given = w.kinds.known.get(w.kinds.key(wanted, "parameters"))
    if given is None:
        return placeholder(w, wanted)
    pattern, arguments = w.pattern(given, "x")

    def body() -> s.Term:
        result = arrays.stored(w, w.apply(code, parts(arguments)))
        return convert(w, result, w.kinds.widen(w.kinds.key(wanted, "result"), w.kinds.storable(result.kind))).term

    return terms.fun([pattern], w.nested(body))


def placeholder(w: Writer, kind: Kind) -> s.Term:
    """A value that nothing reads."""
    match kind:
        case k.Known(value):
            return constant(value).term
        case k.Scalar():
            return arrays.zero(kind)
        case Array(item, plain=False):
            return call("Tensor.of_scalar", arrays.zero(item))
        case k.Tuple(kinds):
            return pack([placeholder(w, own) for own in kinds])
        case k.Maybe(_, present):
            return pack([s.Literal(False), placeholder(w, present)])
        case k.Cell(key):
            return call("ref", placeholder(w, w.kinds[key]))
        case k.Function():
            return terms.fun([s.Wildcard()], NEVER)
    return call("growing", s.Array(())) if isinstance(kind, k.List) and w.kinds.grows(kind) else s.Array(())


def flat_kind(kind: Array) -> k.Tuple:
    """The data for an array that is not plain."""
    return k.Tuple((Array(kind.item, 1, plain=True), SHAPE), k.Form(Array, (kind.rank, kind.loose)))


def _is_flat(kind: Kind) -> bool:
    return isinstance(kind, k.Tuple) and getattr(kind.form, "maker", None) is Array


def _mapped(w: Writer, array: s.Term, item: Kind, each: Callable[[Code], Code]) -> tuple[s.Term, Kind]:
    function, result = w.function([item], each)
    assert isinstance(function, s.Lambda)
    unchanged = terms.identity(function.parameters[0]) == terms.identity(function.body)
    return array if unchanged else w.run("Array.map", Items(result), function, array).term, result


def outward(w: Writer, code: Code, floats: bool = False) -> Code:
    """With `floats`, each int becomes a float, as in the input or the output of a derivative."""
    code = arrays.stored(w, w.present(code) if floats else code)
    match code.kind:
        case kind if k.is_callable(kind):
            raise Refused(f"{'a derivative cannot take or give' if floats else 'Python cannot be given'} a function")
        case kind if floats and (own := k.scalar(kind)) and own != BOOL:
            return Code(convert(w, code, k.NUMBER).term, FLOAT64 if own in (INT64, FLOAT64) else FLOAT)
        case Array(item, rank, _, loose):
            item = FLOAT64 if floats and item != BOOL else item
            code = arrays.stored(w, arrays.operand(w, code, item))
            if arrays.kind_of(w, code).plain:
                return code
            flat = w.run("Tensor.flat", Array(item, 1, plain=True), code.term)
            whole = pack([flat.term, arrays.shape_term(w, code)])
            return flat if rank == 1 and not loose else Code(whole, flat_kind(Array(item, rank, False, loose)))
        case k.List():
            array, item_ = _mapped(
                w, lists.contents(w, code), lists.item_kind(w, code), lambda x: outward(w, x, floats)
            )
            return Code(array, Items(item_))
        case k.Tuple(_, form):
            return tuple_code([outward(w, part, floats) for part in parts(code)], form)
        case k.Maybe(absent):
            flag, value = parts(code)
            value = outward(w, value)
            return Code(pack([flag.term, value.term]), k.Maybe(absent, value.kind))
    return code


def inward(w: Writer, code: Code, *site: Hashable) -> Code:
    match code.kind:
        case k.Tuple((Array(item), _), k.Form(_, (int(rank), bool(loose)))) if _is_flat(code.kind):
            flat, shape = parts(code)
            return w.run("Tensor.of_flat", Array(item, rank, False, loose), shape.term, flat.term)
        case k.Tuple(_, form):
            return tuple_code([inward(w, part, *site, index) for index, part in enumerate(parts(code))], form)
        case Items(item_):
            kind = lists.new_kind(w, Code(NOTHING, k.INT), *site)

            def each(x: Code) -> Code:
                return Code(lists.as_item(w, kind, inward(w, x, *site, "item")), k.FLOAT)

            array = _mapped(w, code.term, item_, each)[0]
            return lists.of_array(w, kind, array) if w.kinds.grows(kind) else Code(array, kind)
    return code


def alike(one: Kind, other: Kind) -> bool:
    """Whether two kinds of data hold their floats in the same places."""

    def plain(kind: Kind) -> Hashable:
        match kind:
            case Array(item) | Items(item):
                return ("array", plain(item))
            case k.Tuple(kinds, form):
                return (*map(plain, kinds), form.keys)
        return FLOAT if (own := k.scalar(kind)) == FLOAT64 else own or kind

    return plain(one) == plain(other)


def require_shapes(w: Writer, one: Code, other: Code, message: str) -> None:
    """For data that are `alike`. A derivative counts only their floats, and so would take a matrix's transpose."""

    def check_items(mine: Code, theirs: Code) -> Code:
        require_shapes(w, mine, theirs, message)
        return NONE

    if _is_flat(one.kind):
        w.require(call("=", parts(one)[1].term, parts(other)[1].term), message)
    elif isinstance(one.kind, k.Tuple):
        for mine, theirs in zip(parts(one), parts(other), strict=True):
            require_shapes(w, mine, theirs, message)
    elif isinstance(one.kind, Array | Items) and isinstance(other.kind, Array | Items):
        w.require(call("=", call("Array.length", one.term), call("Array.length", other.term)), message)
        if not k.scalar(one.kind.item):
            each, _ = w.function([one.kind.item, other.kind.item], check_items)
            w.emit(call("Array.iter2", each, one.term, other.term))


def as_direction(w: Writer, code: Code, like: Kind) -> Code:
    """A nested list may stand for an array, and the keys of a dict may come in any order."""
    if isinstance(like, k.Tuple) and _is_flat(like):
        rank, loose = like.form.keys
        code = arrays.operand(w, code)
        if loose and isinstance(rank, int) and arrays.kind_of(w, code).rank <= rank:
            return convert(w, code, Array(FLOAT64, rank, loose=True))
        return code
    if isinstance(like, k.Tuple) and isinstance(code.kind, k.Tuple) and len(like.parts) == len(code.kind.parts):
        own, keys = parts(code), code.kind.form.keys
        if keys and {*keys} == {*like.form.keys}:
            own, keys = [own[keys.index(key)] for key in like.form.keys], like.form.keys
        form = like.form if keys == like.form.keys or not keys else code.kind.form
        return tuple_code([as_direction(w, *pair) for pair in zip(own, like.parts, strict=True)], form)
    if isinstance(like, Items) and isinstance(code.kind, Array) and code.kind.rank > 1:
        return lists.collected(w, indexing.iteration(w, code), "direction", like)
    return code
