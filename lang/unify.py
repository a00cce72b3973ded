"""Type variables and their unification, with levels for generalisation and kinds for overloading."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Flag, auto

from nablam.lang.types import FLOAT, INT, Type, Variants, holding, names_in, substitute

LARGEST_TYPE = 20_000


class Kind(Flag):
    """What a type variable may stand for."""

    ANY = 0
    DATA = auto()
    NUMBER = auto()
    INPUT = auto()  # Part of a derivative's input, where an undecided number is a float.


class Mismatch(Exception):
    """Two types do not unify. `reason` is `differ`, `infinite`, `number`, `data` or `large`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Solver:
    """What is known about each type variable."""

    def __init__(self, variants: Variants) -> None:
        self.variants = variants
        self.links: dict[str, Type] = {}
        self.levels: dict[str, int] = {}
        self.kinds: dict[str, Kind] = {}
        self.level = 0
        self._data: dict[str, bool] = {"->": False, "ref": False}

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
        left, right = self.head(left), self.head(right)
        if left is right or (left.is_variable and left.name == right.name):
            return
        if left.is_variable:
            self._bind(left.name, right)
        elif right.is_variable:
            self._bind(right.name, left)
        elif left.name != right.name or len(left.arguments) != len(right.arguments):
            raise Mismatch("differ")
        else:
            for one, other in zip(left.arguments, right.arguments, strict=True):
                self.unify(one, other)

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
                    self.kinds[part.name] |= kind
            elif kind and not self._is_data(part.name):
                raise Mismatch("data")
        self.links[name] = type_

    def _is_data(self, name: str) -> bool:
        if name not in self._data:
            self._data[name] = name not in self.variants or not holding(self.variants, "->", "ref")(Type(name))
        return self._data[name]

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
        return substitute(self._resolve(type_), instance), tuple(instance.values())

    def instantiate_primitive(self, type_: Type) -> Type:
        kinds = {"'n": Kind.DATA | Kind.NUMBER, "'d": Kind.DATA, "'e": Kind.DATA, "'x": Kind.DATA | Kind.INPUT}
        names = dict.fromkeys(name for name in names_in([type_]) if name[0] == "'")
        return substitute(type_, {name: self.fresh(kinds.get(name, Kind.ANY)) for name in names})

    def default(self, name: str) -> Type:
        """What a variable is when nothing decides it."""
        return FLOAT if Kind.INPUT in self.kinds[name] else INT

    def settle(self) -> None:
        """Give their defaults to the numbers and data of top-level values that nothing has decided."""
        for name, level in self.levels.items():
            if level == 0 and self.kinds[name] and name not in self.links:
                self.links[name] = self.default(name)

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Forget what a failed entry has taught about the variables that were there before it."""
        links, kinds = dict(self.links), dict(self.kinds)
        try:
            yield
        except BaseException:
            self.level = 0
            self.links = {name: link for name, link in self.links.items() if name not in kinds} | links
            self.kinds |= kinds
            raise

    def readable(self, *types: Type) -> list[Type]:
        """The types with their variables renamed for people: `'a`, `'b`, and `'num` for a number."""
        resolved = [self.resolve(type_) for type_ in types]
        names: dict[str, Type] = {}
        numbers = 0
        for name in dict.fromkeys(name for name in names_in(resolved) if name[0] == "'"):
            if Kind.NUMBER in self.kinds[name]:
                numbers += 1
                stem = f"num{numbers if numbers > 1 else ''}"
            else:
                round_, letter = divmod(len(names) - numbers, 26)
                stem = f"{chr(ord('a') + letter)}{round_ or ''}"
            names[name] = Type(f"'{stem}")
        return [substitute(type_, names) for type_ in resolved]
