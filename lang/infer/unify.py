"""Type variables and their unification, with levels for generalisation and kinds for overloading."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Flag, auto
from typing import Any

from attrs import evolve

from nablam.lang.graphs import reachable
from nablam.lang.names import Names
from nablam.lang.types import (
    BUILTIN_ARITIES,
    BUILTIN_EXCEPTIONS,
    EXN,
    FLOAT,
    INT,
    UNIT,
    Constructor,
    Type,
    Variant,
    Variants,
    names_in,
    substitute,
)

LARGEST_TYPE = 20_000


class Kind(Flag):
    """What a type variable may stand for."""

    ANY = 0
    DATA = auto()
    NUMBER = auto()
    INPUT = auto()  # Part of a derivative's input, where an undecided number is a float.
    FLOATS = auto()  # Data in which there may be functions, which stand for the floats that they capture.
    ANSWER = auto()  # What a `reset` gives, which may be anything, and is unit if nothing decides it.


# The variables in the signatures of primitives.
_KINDS = {
    "'n": Kind.DATA | Kind.NUMBER,
    "'d": Kind.DATA,
    "'e": Kind.DATA,
    "'x": Kind.FLOATS | Kind.INPUT,
    "'m": Kind.FLOATS,
    "'r": Kind.ANSWER,
}


class Mismatch(Exception):
    """Two types do not unify. `reason` is `differ`, `infinite`, `number`, `data`, `input` or `large`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Solver:
    """What is known about each type variable."""

    def __init__(self, variants: Variants) -> None:
        self.variants = variants
        variants.setdefault(EXN.name, Variant(BUILTIN_EXCEPTIONS))
        self.type_names = Names(ChainMap[str, Any](variants, BUILTIN_ARITIES))
        self.links: dict[str, Type] = {}
        self.levels: dict[str, int] = {}
        self.kinds: dict[str, Kind] = {}
        self.level = 0
        self.titles: dict[str, str] = {}  # What people call a declared type, where that is not its unique name.
        self._not_data = {"->": True, "ref": True, "_tape": True}

    def add_exception(self, constructor: Constructor) -> int:
        """Extend `exn`, and give the new tag."""
        earlier = self.variants[EXN.name].constructors
        name = Names({each.name for each in earlier}).fresh(constructor.name)
        self.variants[EXN.name] = Variant((*earlier, evolve(constructor, name=name)))
        self._not_data = {name: holds for name, holds in self._not_data.items() if holds}
        return len(earlier)

    def fresh(self, kind: Kind = Kind.ANY, level: int | None = None) -> Type:
        name = f"'{len(self.levels)}"
        self.levels[name], self.kinds[name] = self.level if level is None else level, kind
        return Type(name)

    def head(self, type_: Type) -> Type:
        """`type_` with its outermost variable resolved."""
        passed = []
        while type_.name in self.links:
            passed.append(type_.name)
            type_ = self.links[type_.name]
        for name in passed[:-1]:
            self.links[name] = type_
        return type_

    def resolve(self, type_: Type) -> Type:
        """`type_` with every known variable resolved."""
        self._parts(type_)
        return self._resolve(type_)

    def _resolve(self, type_: Type) -> Type:
        name, arguments = self.head(type_)
        return Type(name, tuple([self._resolve(argument) for argument in arguments]))

    def _parts(self, type_: Type) -> list[Type]:
        """Every node of a type. Sharing can make them exponentially many, so there is a limit."""
        parts = [self.head(type_)]
        for part in parts:
            parts += [self.head(argument) for argument in part.arguments]
            if len(parts) > LARGEST_TYPE:
                raise Mismatch("large")
        return parts

    def unify(self, left: Type, right: Type) -> None:
        pairs = [(left, right)]
        for _ in range(LARGEST_TYPE + 1):
            if not pairs:
                return
            left, right = map(self.head, pairs.pop())
            if left is right or (left.is_variable and left.name == right.name):
                continue
            if left.is_variable:
                self._bind(left.name, right)
            elif right.is_variable:
                self._bind(right.name, left)
            elif left.name != right.name or len(left.arguments) != len(right.arguments):
                raise Mismatch("differ")
            else:
                pairs += zip(left.arguments[::-1], right.arguments[::-1], strict=True)
        raise Mismatch("large")

    def size(self, type_: Type, known: dict[int, int]) -> int:
        """How many nodes a type has. `known` keeps what is shared from being counted again."""
        type_ = self.head(type_)
        if type_.arguments and id(type_) not in known:
            known[id(type_)] = 1 + sum([self.size(argument, known) for argument in type_.arguments])
        return known.get(id(type_), 1)

    def _bind(self, name: str, type_: Type) -> None:
        kind, level = self.kinds[name], self.levels[name]
        if kind and Kind.NUMBER in kind and not type_.is_variable and type_ not in (INT, FLOAT):
            raise Mismatch("number")
        for part in self._parts(type_):
            if part.name == name:
                raise Mismatch("infinite")
            if part.is_variable:
                self.levels[part.name] = min(self.levels[part.name], level)
        if kind:
            self._restrict(type_, kind)
        self.links[name] = type_

    def _restrict(self, type_: Type, kind: Kind) -> None:
        """Hand a variable's kind on to what it stands for. It says nothing of a function's argument and result."""
        parts = [self.head(type_)]
        for part in parts:
            if part.is_variable:
                self.kinds[part.name] |= kind if part is parts[0] else kind & ~Kind.ANSWER
            elif Kind.DATA in kind and holds(self.variants, part.name, self._not_data):
                raise Mismatch("data")
            elif Kind.FLOATS in kind and holds(self.variants, part.name, self._not_data) and self._has_ref(part):
                raise Mismatch("input" if Kind.INPUT in kind else "data")
            elif part.name != "->":
                parts += [self.head(argument) for argument in part.arguments]

    def _has_ref(self, type_: Type) -> bool:
        """Whether a type's name brings a ref with it, other than in the type of a function."""

        def inside(outer: Type) -> list[Type]:
            declared = self.variants[outer.name].constructors if outer.name in self.variants else ()
            return [] if outer.name == "->" else [*outer.arguments, *[f for each in declared for f in each.fields]]

        return any(part.name in ("ref", "_tape") for part in reachable([Type(type_.name)], inside))

    def differentiated(self, scheme: Type) -> Type | None:
        """For a function like `grad`, the type of the function that it takes first."""
        scheme = self.head(scheme)
        first = self.resolve(scheme.arguments[0]) if scheme.name == "->" else scheme
        return first if first.name == "->" and Kind.INPUT in self.kinds.get(first.arguments[0].name, Kind.ANY) else None

    def variables(self, types: Iterable[Type]) -> list[str]:
        """The unknowns in `types`."""
        return list(dict.fromkeys(p.name for type_ in types for p in self._parts(type_) if p.is_variable))

    def keep(self, type_: Type, only: Kind = Kind.ANY) -> None:
        """Stop the variables in `type_`, or those of one kind, from being generalised at this level."""
        for name in self.variables([type_]):
            if only in self.kinds[name]:
                self.levels[name] = min(self.levels[name], self.level)

    def generalisable(self, types: Iterable[Type]) -> tuple[str, ...]:
        return tuple(name for name in self.variables(types) if self.levels[name] > self.level)

    def instantiate(self, type_: Type, quantified: Sequence[str]) -> tuple[Type, tuple[Type, ...]]:
        """A fresh copy of a scheme, and what stands for each quantified variable in it."""
        if not quantified:
            return type_, ()
        instance = {name: self.fresh(self.kinds[name]) for name in quantified}
        return substitute(self.resolve(type_), instance), tuple(instance.values())

    def instantiate_primitive(self, type_: Type) -> Type:
        names = dict.fromkeys(name for name in names_in([type_]) if name[0] == "'")
        return substitute(type_, {name: self.fresh(_KINDS.get(name, Kind.ANY)) for name in names})

    def default(self, name: str) -> Type:
        """What a variable is when nothing decides it."""
        kind = self.kinds[name]
        return FLOAT if Kind.INPUT in kind else UNIT if Kind.ANSWER in kind and Kind.NUMBER not in kind else INT

    def settle(self) -> None:
        """Give their defaults to the numbers and data of top-level values that nothing has decided."""
        for name, level in self.levels.items():
            if level == 0 and self.kinds[name] and name not in self.links:
                self.links[name] = self.default(name)

    @contextmanager
    def undone(self, unless_whole: bool = False) -> Iterator[None]:
        """Forget afterwards what has been learnt about the variables that were there before, or only on a failure."""
        links, kinds, keep = dict(self.links), dict(self.kinds), False
        try:
            yield
            keep = unless_whole
        finally:
            if not keep:
                self.level = 0
                self.links = {name: link for name, link in self.links.items() if name not in kinds} | links
                self.kinds |= kinds

    def readable(self, *types: Type, weak: bool = False) -> list[Type]:
        """The types with their variables renamed for people: `'a`, `'b`, and `'num` for a number.

        With `weak`, a top-level variable that stands for one type, not yet known, is `'_a`.
        """
        resolved = [self.resolve(type_) for type_ in types]
        names: dict[str, str] = {}
        numbers = 0
        for name in dict.fromkeys(name for name in names_in(resolved) if name[0] == "'"):
            if Kind.NUMBER in self.kinds[name]:
                numbers += 1
                stem = f"num{numbers if numbers > 1 else ''}"
            else:
                round_, letter = divmod(len(names) - numbers, 26)
                stem = f"{chr(ord('a') + letter)}{round_ or ''}"
            names[name] = f"'_{stem}" if weak and self.levels[name] == 0 else f"'{stem}"
        return [_renamed(type_, names | self.titles) for type_ in resolved]


def holds(variants: Variants, name: str, known: dict[str, bool]) -> bool:
    """Whether the type `name` may hold one that `known` marks. The answer is kept there too."""
    if name not in known:
        inside = reachable([name], lambda n: variants[n].mentions() if n in variants and n not in known else ())
        found = any(known.get(inner) for inner in inside)
        known |= {name: True} if found else dict.fromkeys(inside, False)
    return known[name]


def _renamed(type_: Type, names: dict[str, str]) -> Type:
    return Type(names.get(type_.name, type_.name), tuple([_renamed(argument, names) for argument in type_.arguments]))
