"""What the translator knows of a Python value: its kind. The kind of each place only grows, round after round.

What Python decides by looking at values that do not vary, such as `None`, a rank, a string or a function, is in the
kind, and so is decided while translating.
"""

from collections.abc import Hashable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, field, frozen

from nablam.lang import types as nablam_types
from nablam.lang.types import Type, array_of, ref_of, tuple_of

DEEPEST = 32  # The axes of an array, and the containers inside each other.


class Refused(Exception):
    """Python that has no faithful translation. `remedies` are choices under which it might have one."""

    def __init__(self, message: str, hint: str = "", node: Any = None, remedies: tuple[Hashable, ...] = ()) -> None:
        self.message, self.hint, self.node, self.remedies = message, hint, node, remedies


class Unknown(Exception):
    """A kind that is not known yet. A later round may know it."""


class Scalar(Enum):
    """`NUMBER` is an int on some paths and a float on others, and is held as a float. The last two are NumPy's."""

    BOOL, INT, NUMBER, FLOAT, INT64, FLOAT64 = range(6)


BOOL, INT, NUMBER, FLOAT, INT64, FLOAT64 = Scalar
INTS = (INT, INT64)


def _identity(value: Any) -> object:
    return (type(value), repr(value)) if isinstance(value, int | float | str | np.generic) else id(value)


@frozen(cache_hash=True)
class Known:
    """One value, which is the same on every run."""

    value: Any = field(eq=_identity)


NONE, UNBOUND = Known(None), Known(object())


@frozen(cache_hash=True)
class Array:
    """NumPy's. A `plain` one is a Nablam array, and any other a tensor. A `loose` one may have fewer axes, or none."""

    item: Scalar
    rank: int
    plain: bool = False
    loose: bool = False


class Form(NamedTuple):
    """What a fixed number of parts make up: a `tuple`, a `list`, a `dict`, a `slice`, or an instance of a class."""

    maker: Any
    keys: tuple[Hashable, ...] = ()


@frozen(cache_hash=True)
class Closure:
    """The form of a function value, whose parts are what it has captured. `code` says what a call of it does."""

    code: Hashable
    keys: tuple[str, ...] = ()


TUPLE, FIXED_LIST, SLICE = Form(tuple), Form(list), Form(slice)


@frozen(cache_hash=True)
class Tuple:
    parts: tuple["Kind", ...]
    form: Form | Closure = TUPLE


@frozen
class List:
    """Under its label, `Kinds` keeps its "item", its "length", and whether it "grows"."""

    label: int


@frozen
class Items:
    """A list as data, where it enters or leaves a program or a derivative."""

    item: "Kind"


@frozen
class Function:
    """One of several functions, so a Nablam closure. Under its label are its "parameters" and its "result"."""

    label: int


@frozen
class Maybe:
    """`absent` or a `present` value. It is held as a bool and a value, which is a placeholder if it is absent."""

    absent: Known
    present: "Kind"


@frozen
class Cell:
    """A variable that is a ref. The kind of its contents is under `key`."""

    key: Hashable


@frozen
class Iterator:
    """A `range`, a `zip` or a generator, which is pending until it is gone through."""


Kind = Scalar | Known | Array | Tuple | List | Items | Function | Maybe | Cell | Iterator
OPAQUE = Type("#")  # In place of a type that is not written out.


def scalar(kind: Kind) -> Scalar | None:
    if not isinstance(kind, Known):
        return kind if isinstance(kind, Scalar) else None
    if isinstance(kind.value, np.generic):
        return {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64}.get(kind.value.dtype.kind)
    return {bool: BOOL, int: INT, float: FLOAT}.get(type(kind.value))


def general(kind: Kind) -> Kind:
    """Without the values of its numbers."""
    return evolve(kind, parts=tuple(map(general, kind.parts))) if isinstance(kind, Tuple) else scalar(kind) or kind


def numpy_item(*items: Scalar) -> Scalar:
    """What an array holds that has all of these."""
    return BOOL if {*items} <= {BOOL} else INT64 if {*items} <= {BOOL, *INTS} else FLOAT64


def is_callable(kind: Kind) -> bool:
    closure = isinstance(kind, Tuple) and isinstance(kind.form, Closure)
    return closure or isinstance(kind, Function) or (isinstance(kind, Known) and callable(kind.value))


def is_sequence(kind: Kind) -> bool:
    """A tuple, a named tuple or a list of fixed length."""
    maker = kind.form.maker if isinstance(kind, Tuple) and isinstance(kind.form, Form) else object
    return issubclass(maker, tuple | list)


def describe(kind: Kind) -> str:
    words = {BOOL: "a bool", INT: "an int", INT64: "an int", NUMBER: "an int or a float"}
    match kind:
        case _ if own := scalar(kind):
            return words.get(own, "a float")
        case _ if is_callable(kind):
            return "a function"
        case Known(value):
            return "None" if value is None else f"a value of the type `{type(value).__name__}`"
        case Array(item, rank):
            return f"an array of {describe(item).split()[1]}s with {rank} ax{'i' if rank == 1 else 'e'}s"
        case Tuple(parts, Form(maker, keys)):
            return f"a {maker.__name__} of {', '.join(map(str, keys)) or len(parts)}"
        case Maybe(_, present):
            return f"{describe(present)} or None"
    return "an iterator" if isinstance(kind, Iterator) else "a list"


class Kinds:
    """`known` has the kind of each place. `facts` only grow, while new `choices` start the rounds afresh."""

    def __init__(self, choices: frozenset[Hashable] = frozenset()) -> None:
        self.known: dict[Hashable, Kind] = {}
        self.facts: set[Hashable] = set()
        self.choices, self.changes = choices, 0
        self.sites: dict[Hashable, int] = {}
        self._parents: dict[int, int] = {}  # Lists that meet are of one kind, and so are functions.

    def __getitem__(self, key: Hashable) -> Kind:
        if key not in self.known:
            raise Unknown
        return self.known[key]

    def label(self, site: Hashable) -> int:
        return self.root(self.sites.setdefault(site, len(self.sites)))

    def root(self, label: int) -> int:
        while label in self._parents:
            label = self._parents[label]
        return label

    def key(self, kind: List | Function, part: str) -> Hashable:
        return self.root(kind.label), part

    def grows(self, kind: List) -> bool:
        return self.key(kind, "grows") in self.known

    def note(self, fact: Hashable) -> None:
        self.changes += fact not in self.facts
        self.facts.add(fact)

    def widen(self, key: Hashable, kind: Kind) -> Kind:
        joined = self.join(self.known.get(key, kind), kind)
        if joined != self.known.get(key):
            self.held(joined)
            self.known[key], self.changes = joined, self.changes + 1
        return joined

    def storable(self, kind: Kind) -> Kind:
        """A closure in a list or a cell is not spelled out, since it may have captured that list or cell."""
        if isinstance(kind, Tuple) and isinstance(kind.form, Form):
            return evolve(kind, parts=tuple(map(self.storable, kind.parts)))
        return self.as_function(kind) if isinstance(kind, Tuple) else kind

    def as_function(self, kind: Kind) -> Function:
        return kind if isinstance(kind, Function) else Function(self.label(getattr(kind, "form", kind)))

    def join(self, one: Kind, other: Kind) -> Kind:
        if one == other:
            return one
        for absent in (UNBOUND, NONE):
            if any(absent in (kind, getattr(kind, "absent", None)) for kind in (one, other)):
                rest = [k.present if isinstance(k, Maybe) and k.absent == absent else k for k in (one, other)]
                first, *more = [kind for kind in rest if kind != absent]
                return Maybe(absent, self.join(first, more[0]) if more else first)
        match one, other:
            case _ if (a := scalar(one)) and (b := scalar(other)):
                if a == b or BOOL in (a, b):
                    return a if b == BOOL else b
                return numpy_item(a, b) if {a, b} & {INT64, FLOAT64} else NUMBER
            case Tuple(parts, form), Tuple(others) if form == other.form and len(parts) == len(others):
                return Tuple(tuple(map(self.join, parts, others)), form)
            case _ if is_callable(one) and is_callable(other):
                return Function(self._unite(self.as_function(one).label, self.as_function(other).label))
            case List(), List():
                return List(self._unite(one.label, other.label))
            case (Array(), _) | (_, Array()) if (x := self.as_array(one)) and (y := self.as_array(other)):
                loose = x.loose or y.loose or x.rank != y.rank
                return Array(numpy_item(x.item, y.item), max(x.rank, y.rank), x.plain and y.plain, loose)
        raise Refused(f"this is {describe(other)}, where there is also {describe(one)}", "each place has one type")

    def as_array(self, kind: Kind) -> Array | None:
        """What `numpy.asarray` would make of it. A scalar gives the rank 0."""
        if own := scalar(kind):
            return Array(numpy_item(own), 0)
        if isinstance(kind, Maybe):
            return self.as_array(kind.present)
        if not (isinstance(kind, List) or is_sequence(kind)):
            return kind if isinstance(kind, Array) else None
        parts = [self[self.key(kind, "item")]] if isinstance(kind, List) else getattr(kind, "parts", ()) or [FLOAT]
        rows = [row for part in parts if (row := self.as_array(part))]
        if len(rows) < len(parts) or len({row.rank for row in rows}) > 1:
            return None
        return Array(numpy_item(*[row.item for row in rows]), rows[0].rank + 1, plain=not rows[0].rank)

    def _unite(self, one: int, other: int) -> int:
        root, gone = sorted([self.root(one), self.root(other)])
        if root != gone:
            self._parents[gone], self.changes = root, self.changes + 1
            for part in ("item", "length", "grows", "parameters", "result"):
                if (gone, part) in self.known:
                    self.widen((self.root(root), part), self.known.pop((gone, part)))
        return self.root(root)

    def held(self, kind: Kind, depth: int = 0) -> Type:
        """The Nablam type."""
        if depth > DEEPEST or (isinstance(kind, Array) and kind.rank > DEEPEST):
            raise Refused("the type of this grows without end")
        match kind:
            case _ if own := scalar(kind):
                return nablam_types.BOOL if own == BOOL else nablam_types.INT if own in INTS else nablam_types.FLOAT
            case Array(item, plain=True) | Items(item):
                return array_of(self.held(item, depth + 1))
            case Tuple(parts):
                return tuple_of([self.held(part, depth + 1) for part in parts])
            case List():
                items = array_of(self.held(self.known.get(self.key(kind, "item"), FLOAT), depth + 1))
                return tuple_of([ref_of(items), ref_of(nablam_types.INT)]) if self.grows(kind) else items
            case Maybe(_, present):
                return tuple_of([nablam_types.BOOL, self.held(present, depth + 1)])
            case Cell(key):
                return ref_of(self.held(self.known.get(key, NONE), depth + 1))
        return nablam_types.UNIT if isinstance(kind, Known) else OPAQUE
