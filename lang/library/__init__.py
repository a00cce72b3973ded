"""The files of Nablam that ship with the compiler, parsed and checked one definition at a time, on demand.

A definition in such a file starts with `let` in the first column. A name that starts with `_` is private to its file.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from attrs import frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Source, Span
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.scope import Scheme, Scope
from nablam.lang.infer.unify import Solver
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.types import BUILTIN_VARIANTS, Variant

PRELUDE = Path(__file__).with_name("library.nab")


@frozen
class Contents:
    """Where in a file each name is defined, and where its types are declared."""

    definitions: dict[str, Span]
    types: list[Span]


@cache
def contents(path: Path) -> Contents:
    source = Source(path.name, path.read_text(encoding="utf-8"), builtin=True)
    starts = [found.start() for found in re.finditer(r"^(let|type) ", source.text, re.MULTILINE)]
    found = Contents({}, [])
    for start, end in zip(starts, [*starts[1:], len(source.text)], strict=True):
        if source.text.startswith("type", start):
            found.types.append(Span(source, start, end))
        else:
            names = re.findall(r"^(?:let rec|let|and) (\S+)", source.text[start:end], re.MULTILINE)
            found.definitions.update(dict.fromkeys(names, Span(source, start, end)))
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

    def module(self, path: Path) -> "Module":
        return Module(self, path, self.find)


class Module:
    def __init__(self, library: Library, path: Path, outer: Callable[[str], Scheme | None]) -> None:
        self.library, self.outer = library, outer
        self.unread = dict(contents(path).definitions)
        self.schemes: dict[str, Scheme] = {}
        self.scope = Scope(self.find)
        Inference(library.solver, self.scope).items([_parse_piece(piece) for piece in contents(path).types])

    def defines(self, name: str) -> bool:
        return name in self.unread or name in self.schemes

    def find(self, name: str) -> Scheme | None:
        name = "List.append" if name == "@" else name
        if name in self.unread and name not in self.schemes:
            piece = self.unread.pop(name)  # While it is checked, its name means what it does outside.
            try:
                self.schemes |= self._check(piece)
            finally:
                self.unread[name] = piece  # Ctrl-C in the REPL must not lose it.
        return self.schemes.get(name) or self.outer(name)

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
