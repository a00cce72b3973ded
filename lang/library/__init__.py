"""The files of Nablam that ship with the compiler, parsed and checked one definition at a time, on demand.

In such a file a definition starts with `let`, `type` or `exception` in the first column, and their order is free.
A name that starts with `_` is private, as are labels and the constructors of a private type. Each use of a definition
gets its own copy, so that a fault in it is reported at the user's call.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from attrs import field, frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Source, Span
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.scope import Scheme, Scope, TypeName
from nablam.lang.infer.unify import Solver
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import BUILTIN_VARIANTS, Variant

Files = Path | tuple[Path, ...]

_HERE = Path(__file__).parent
PRELUDE: Files = (*sorted(_HERE.glob("*.nab")), *sorted(_HERE.with_name("arrays").glob("*.nab")))


@frozen
class Contents:
    """Where each value, type and constructor is defined. An exception is a constructor."""

    definitions: dict[str, Span] = field(factory=dict)
    types: dict[str, Span] = field(factory=dict)
    constructors: dict[str, Span] = field(factory=dict)


@cache
def contents(files: Files) -> Contents:
    found = Contents()
    for path in [files] if isinstance(files, Path) else files:
        source = Source(path.name, text := path.read_text(encoding="utf-8-sig"), builtin=True)
        starts = [*re.finditer(r"\n(?:let(?: rec)? (\S+)|type .*?(\S+) =|exception (\S+))", "\n" + text)]
        for start, end in zip(starts, [*[later.start() for later in starts[1:]], len(text)], strict=True):
            (value, type_, exception), piece = start.groups(), Span(source, start.start(), end)
            body = text[piece.start : end]
            if value:
                assert value not in found.definitions or isinstance(files, Path), f"`{value}` is defined twice"
                found.definitions[value] = piece
                if "\nand " in body:
                    found.definitions.update(dict.fromkeys(re.findall(r"\nand (\S+)", body), piece))
            elif exception:
                found.constructors[exception] = piece
            else:
                found.types[type_] = piece
                names = re.findall(r"[=|] ([A-Z][\w.]*)", body.partition("(*")[0]) if type_[0] != "_" else []
                found.constructors.update(dict.fromkeys(names, piece))
    return found


@cache
def _parse_piece(piece: Span) -> s.Item:
    (item,) = parse(piece.source, piece.start, piece.end)
    assert not isinstance(item, s.Use)
    return item


@cache
def _generated(text: str) -> Span:
    return Span(Source("<generated>", text, builtin=True), 0, len(text))


class Library:
    """The solver that a program shares with the built-in code, and the typed definitions found so far."""

    def __init__(self, variants: Mapping[str, Variant] = BUILTIN_VARIANTS) -> None:
        self.solver = Solver(dict(variants))
        self.definitions: dict[Var, s.Let] = {}
        self.prelude = Module(self, PRELUDE, lambda _: None)

    def find(self, name: str) -> Scheme | None:
        """What a name means in a program that does not define it."""
        return None if name[0] == "_" else self.prelude.find(name)

    def scope(self) -> Scope:
        """What a program sees before its first definition."""
        names = [name for name in (*contents(PRELUDE).definitions, *PRIMITIVES) if name[0].isalpha()]
        names = [name for name in names if name[-1] != "." and name not in ("mod", "assert")]
        return Scope(self.find, outer_names=names, outer_type=self._type, outer_constructor=self._constructor)

    def module(self, path: Path) -> "Module":
        """A file that sees the library. Its types are declared at once."""
        module = Module(self, path, self.find)
        for piece in contents(path).types.values():
            module.declare(piece)
        return module

    def _type(self, name: str) -> TypeName | None:
        piece = contents(PRELUDE).types.get(name) if name[0] != "_" else None
        return piece and self.prelude.declare(piece).types[name]

    def _constructor(self, name: str) -> tuple[str, int] | None:
        piece = contents(PRELUDE).constructors.get(name)
        return piece and self.prelude.declare(piece).constructors.get(name)


class Module:
    def __init__(self, library: Library, files: Files, outer: Callable[[str], Scheme | None]) -> None:
        self.library, self.outer, self.contents = library, outer, contents(files)
        self.checking: set[str] = set()  # While a definition is checked, its name means what it does outside.
        self.declared: set[Span] = set()
        self.schemes: dict[str, Scheme] = {}
        self.scope = Scope(self.find, outer_type=library._type, outer_constructor=library._constructor)

    def defines(self, name: str) -> bool:
        return name in self.contents.definitions

    def find(self, name: str) -> Scheme | None:
        name = "List.append" if name == "@" else name
        if self.defines(name) and name not in self.schemes and name not in self.checking:
            piece = self.contents.definitions[name]
            self.checking.add(name)
            try:
                self._declare_types_of(piece)
                self.schemes |= self._check(piece)
            finally:
                self.checking.remove(name)  # Ctrl-C in the REPL must not lose it.
        return self.schemes.get(name) or self.outer(name)

    def declare(self, piece: Span) -> Scope:
        """Bring a type or an exception into the module's scope."""
        if piece not in self.declared:
            self.declared.add(piece)
            self._declare_types_of(piece)
            Inference(self.library.solver, self.scope).items([_parse_piece(piece)])
        return self.scope

    def _declare_types_of(self, piece: Span) -> None:
        """A piece may use the labels and private types above it, as far up as a heading `(* ---- `."""
        section = piece.source.text.rfind("\n(* ---- ", 0, piece.start)
        for other in self.contents.types.values():
            if other.source is piece.source and section < other.start < piece.start:
                self.declare(other)

    def define(self, text: str) -> Scheme:
        """Check one generated definition, which sees the names of this module."""
        (scheme,) = self._check(_generated(text)).values()
        return scheme

    def _check(self, piece: Span) -> dict[str, Scheme]:
        solver, scope = self.library.solver, self.scope.copy()
        level, solver.level = solver.level, 0
        (let,) = Inference(solver, scope).items([_parse_piece(piece)])
        solver.level = level
        assert isinstance(let, s.Let)
        self.library.definitions |= {scheme.variable: let for scheme in scope.values.values()}
        return scope.values
