"""Nablam code that has a kind, and the block that it is written into.

Whatever has an effect, may fail or reads what can change is bound by a `let` at once. So the term of a `Code` is pure,
and may be used late, twice or not at all. That of a tuple is always spelled out, so its parts are at hand.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends import terms
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.definition import Definition
from nablam.frontends.subset.kinds import Kind, Kinds, Refused, Unknown
from nablam.frontends.terms import NOTHING, call, pack
from nablam.lang.diagnostics import NOWHERE, Error, Span
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.parse import syntax as s

NEVER = call("assert", s.Literal(False))


class Code(NamedTuple):
    """`natural` marks an int that is not negative. An array or an iterator may be `pending`, and then has no term."""

    term: s.Term
    kind: Kind
    natural: bool = False
    pending: Any = None

    @property
    def value(self) -> Any:
        """That of a constant, and otherwise a new object, which equals nothing."""
        return self.kind.value if isinstance(self.kind, k.Known) else object()


class Dead(Exception):
    """Control does not get past the code that was written last."""


class Problem(NamedTuple):
    """What stopped the translation of a block. `certain` is false where only a kind was missing."""

    error: Error
    certain: bool
    remedies: tuple[Hashable, ...] = ()


def constant(value: Any) -> Code:
    if type(value) is tuple:
        return tuple_code([constant(item) for item in value])
    if not k.scalar(kind := k.Known(value)):
        return Code(NOTHING, kind)
    number = value.item() if isinstance(value, np.generic) else value
    if type(number) is int and not SMALLEST_INT <= number <= LARGEST_INT:
        raise Refused("an int of more than 64 bits cannot be translated")
    return Code(terms.literal(number), kind, natural=type(number) is int and number >= 0)


NONE, TRUE, FALSE = constant(None), constant(True), constant(False)


def tuple_code(items: Sequence[Code], form: k.Form | k.Closure = k.TUPLE) -> Code:
    assert not any(item.pending for item in items)
    return Code(pack([item.term for item in items]), k.Tuple(tuple([item.kind for item in items]), form))


def dict_code(items: Mapping[Any, Code]) -> Code:
    return tuple_code([*items.values()], k.Form(dict, tuple(items)))


def parts(code: Code) -> list[Code]:
    """Those of a tuple; or of a `Maybe`, whether it is present, and its value."""
    kinds = (k.BOOL, code.kind.present) if isinstance(code.kind, k.Maybe) else getattr(code.kind, "parts", ())
    items = code.term.items if isinstance(code.term, s.Tuple) and len(kinds) > 1 else [code.term]
    return [constant(o.value) if isinstance(o, k.Known) else Code(t, o) for t, o in zip(items, kinds, strict=False)]


def fields(code: Code) -> dict[Any, Code]:
    assert isinstance(code.kind, k.Tuple)
    return dict(zip(code.kind.form.keys, parts(code), strict=False))


def is_static(code: Code) -> bool:
    kind = code.kind
    return isinstance(kind, k.Known) or (getattr(kind, "form", None) == k.TUPLE and all(map(is_static, parts(code))))


def static(code: Code, what: str) -> Any:
    """The value of a constant, or of a tuple of them."""
    if k.is_sequence(code.kind):
        return tuple([static(part, what) for part in parts(code)])
    if not isinstance(code.kind, k.Known):
        raise Refused(f"{what} must be a constant, not {k.describe(code.kind)} that varies", remedies=("ints",))
    return code.value


class Round:
    """What the writers of one round share."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds, self.variables = kinds, terms.Variables()
        self.problems: list[Problem] = []


class Writer(ABC):
    """`where` tells this copy of the code from others, and `node` is the Python that is being translated."""

    def __init__(self, round_: Round, definition: Definition, where: Hashable) -> None:
        self.kinds, self.problems, self.fresh = round_.kinds, round_.problems, round_.variables.fresh
        self.definition, self.where = definition, where
        self.node: ast.AST = definition.node
        self.span: Span = NOWHERE
        self.quiet = False  # In the code of a built-in function, whose place is that of its call.
        self.statements: list[s.Statement] = []
        self.env: dict[Any, Any] = {}  # The `Code` of each variable, and what else holds from here to the block's end.
        self.changes = 0  # How many calls and writes there have been.

    @abstractmethod
    def apply(self, function: Code, arguments: Sequence[Code], keywords: Mapping[str, Code] = {}) -> Code: ...

    @abstractmethod
    def convert(self, code: Code, wanted: Kind) -> Code:
        """`code` as a value of a kind that its own has been joined into."""

    def site(self, *more: Hashable) -> Hashable:
        return self.where, self.env.get("#turn"), self.node, *more

    @contextmanager
    def at(self, node: Any) -> Iterator[None]:
        outer = self.node, self.span
        self.node, self.span = node, self.span if self.quiet else self.definition.span(node)
        try:
            yield
        except (Refused, Unknown) as stop:
            if not hasattr(stop, "span"):
                own = getattr(stop, "node", None)
                stop.span = self.definition.span(own) if own and not self.quiet else self.span  # type: ignore[union-attr]
            raise
        finally:
            self.node, self.span = outer

    def emit(self, statement: s.Statement) -> None:
        self.statements.append(terms.located(statement, self.span))

    def write(self, function: str, *arguments: s.Term) -> None:
        """Change an array or a list."""
        self.kinds.note("writes")
        self.changes += 1
        self.emit(call(function, *arguments))

    def pattern(self, kind: Kind, stem: str = "") -> tuple[s.Term, Code]:
        """New variables for a value of this kind."""
        if isinstance(kind, k.Known):
            return s.Wildcard(), constant(kind.value)
        if not isinstance(kind, k.Tuple | k.Maybe):
            return (name := self.fresh(stem)), Code(name, kind)
        kinds = kind.parts if isinstance(kind, k.Tuple) else (k.BOOL, kind.present)
        keys = (
            kind.form.keys if isinstance(kind, k.Tuple) and len(kind.form.keys) == len(kinds) else [stem] * len(kinds)
        )
        pairs = [self.pattern(own, str(key)) for own, key in zip(kinds, keys, strict=True)]
        return pack([pattern for pattern, _ in pairs]), Code(pack([code.term for _, code in pairs]), kind)

    def let(self, term: s.Term, kind: Kind, stem: str = "") -> Code:
        pattern, code = self.pattern(kind, stem)
        self.emit(terms.let(pattern, term))
        return code

    def run(self, function: str, kind: Kind, *arguments: s.Term) -> Code:
        return self.let(call(function, *arguments), kind)

    def shared(self, function: str, kind: Kind, *arguments: s.Term) -> Code:
        """`run`, for a call that gives the same each time."""
        key = terms.identity(call(function, *arguments)), kind
        if key not in self.env:
            self.env[key] = self.run(function, kind, *arguments)
        code: Code = self.env[key]
        return code

    def named(self, code: Code, stem: str = "") -> Code:
        """Evaluated once, here."""
        if isinstance(code.kind, k.Tuple):
            return tuple_code([self.named(part, stem) for part in parts(code)], code.kind.form)
        temporary = isinstance(code.term, s.Name) and code.term.name[0] == "#"
        if isinstance(code.kind, k.Known) or (isinstance(code.term, s.Name) and not (stem and temporary)):
            return code
        return self.let(code.term, code.kind, stem)._replace(natural=code.natural)

    def nested(self, build: Callable[[], s.Term], *remedies: Hashable) -> s.Term:
        """A block of its own. A problem in it counts only if it is still there when the kinds have stopped growing."""
        outer, env, count = self.statements, self.env, len(self.problems)
        self.statements, self.env, result = [], dict(env), NEVER
        try:
            result = build()
        except Dead:
            pass
        except Refused as refusal:
            error = Error("type", refusal.message, getattr(refusal, "span", self.span), refusal.hint)
            self.problems.append(Problem(error, True, refusal.remedies))
        except Unknown as stop:
            message = "this has no type, since what it calls never returns"
            self.problems.append(Problem(Error("type", message, getattr(stop, "span", self.span)), False))
        self.problems[count:] = [p._replace(remedies=p.remedies + remedies) for p in self.problems[count:]]
        made, self.statements, self.env = terms.block(self.statements, result), outer, env
        return terms.located(made, self.span)

    def arrive(self, key: Hashable, code: Code) -> s.Term:
        """A value, for a place that others reach too."""
        return self.convert(code, self.kinds.widen(key, code.kind)).term

    def choose(self, test: Code, then: Callable[[], Code], otherwise: Callable[[], Code], *more: Hashable) -> Code:
        if isinstance(test.kind, k.Known):
            return then() if test.value else otherwise()
        key = self.site("choice", *more)
        yes, no = self.nested(lambda: self.arrive(key, then())), self.nested(lambda: self.arrive(key, otherwise()))
        if isinstance(no, s.Literal) and no.value is False:
            return self.run("&&", self.kinds[key], test.term, yes)
        if isinstance(yes, s.Literal) and yes.value is True:
            return self.run("||", self.kinds[key], test.term, no)
        return self.let(s.If(test.term, yes, no), self.kinds[key])

    def function(self, kinds: Sequence[Kind], body: Callable[..., Code], stem: str = "x") -> tuple[s.Term, Kind]:
        """A Nablam lambda, and the kind of its result."""
        pairs, results = [self.pattern(kind, stem) for kind in kinds], list[Kind]()

        def build() -> s.Term:
            code = body(*[code._replace(natural=stem == "i") for _, code in pairs])
            results.append(code.kind)
            return code.term

        term = terms.fun([pattern for pattern, _ in pairs], self.nested(build))
        if not results:
            raise Unknown
        return term, results[0]

    def require(self, holds: s.Term, message: str) -> None:
        self.emit(s.If(call("not", holds), call("failwith", s.Literal(message)), None))

    def present(self, code: Code, message: str = "this is None") -> Code:
        if not isinstance(code.kind, k.Maybe):
            return code
        flag, value = parts(code)
        self.require(flag.term, message)
        return value
