"""The slots in which a forward pass saves values: beside the result of a branch, or on the tape of a loop."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from nablam.lang import core as c
from nablam.lang.core import Atom, Block, Const, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.nouns import noun, of_type
from nablam.lang.types import Type
from nablam.passes.ad.pullback.writer import Writer
from nablam.passes.simplify.rename import renamed

_BLANKS: dict[str, c.Scalar] = {"int": 0, "float": 0.0, "bool": False, "string": "", "unit": None}
_SOME = 1
_UNSAVED = "the forward pass has not saved this"


def _blank(w: Writer, type_: Type) -> Callable[[], Atom] | None:
    """A way to make some value of a type, to stand where a saved one is not yet or never will be."""
    parts, variant = [_blank(w, part) for part in type_.arguments], w.layout.variants.get(type_.name)
    bare = [tag for tag, each in enumerate(variant.constructors) if not each.fields] if variant else []
    if type_.name == "array" or bare:
        return lambda: w.emit(c.Construct(bare[0]) if bare else c.MakeArray(), (), type_)
    if type_.name == "->":
        return lambda: _unsaved(w, type_)
    if type_.name in ("*", "ref") and all(parts):
        make = w.pack if type_.name == "*" else lambda items: w.prim("ref", *items)
        return lambda: make([part() for part in parts if part])
    return (lambda: Const(_BLANKS[type_.name])) if type_.name in _BLANKS else None


def _unsaved(w: Writer, type_: Type) -> Atom:
    """A backpropagator that is never called. It has no place, so all of one type merge."""
    span, w.span = w.span, NOWHERE
    never, w.span = (
        w.lambda_("unsaved", [Var("", type_.arguments[0])], partial(w.fail, _UNSAVED, type_.arguments[1])),
        span,
    )
    return never


def type_for(w: Writer, value: Var) -> Type:
    """The type in which a value is saved: its own if that has a blank, else an option."""
    return value.type if _blank(w, value.type) else Type("option", (value.type,))


def fill(w: Writer, slot: Type, value: Atom | None) -> Atom:
    if value is None and (blank := _blank(w, slot)):
        return blank()
    assert value
    return value if value.type == slot else w.construct(slot, _SOME, value)


def unwrap(w: Writer, held: Atom, value: Var) -> Atom:
    def case(tag: int, fields: Sequence[Var]) -> Atom:
        return fields[0] if tag == _SOME else w.fail(_UNSAVED, value.type)

    return held if held.type == value.type else w.cases(held, w.layout.variants, case)


def names(forward: Block, saved: Iterable[Var]) -> list[str]:
    """A saved value keeps the name that the forward pass has for it."""
    made = {binding.target: binding for binding in forward.bindings}
    return [value.name or (noun(made[value]) if value in made else of_type(value.type)) for value in saved]


def name_captures(body: Block) -> Block:
    """The same for the temporaries that a backpropagator holds."""
    made = {binding.target: binding for binding in c.walk(body)}
    held = [x for b in made.values() if isinstance(b.operator, c.Define) for x in c.free(*b.blocks)]
    return renamed(body, {value: noun(made[value]) for value in held if not value.name and value in made})
