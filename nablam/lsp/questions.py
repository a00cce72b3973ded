"""What an editor asks about a place in a text. The answers come from the typed tree, or else from the words."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from nablam.lang import manual
from nablam.lang.core import Var
from nablam.lang.diagnostics import NOWHERE, Error, Notice, Source, Span
from nablam.lang.infer.survey import survey
from nablam.lang.parse import syntax as s
from nablam.lang.parse.lexer import KEYWORDS, WORD, tokens
from nablam.lang.show.printer import show_name
from nablam.lang.types import EXN, Type


class Document:
    def __init__(self, source: Source) -> None:
        self.source, self.survey = source, survey(source)
        self.library = self.survey.typed.library
        self.solver = self.library.solver

    def diagnostics(self) -> list[Error | Notice]:
        try:
            return [*self.survey.errors, *[w for w in self.survey.typed.warnings() if w.span.source is self.source]]
        except Error as error:  # A match that is too large to look through.
            return [*self.survey.errors, error]

    def place_of(self, span: Span) -> Span:
        """What is wrong in a file that this one uses is shown at a `#use`."""
        if span.source is self.source:
            return span
        uses = [*re.finditer(r'#use\s*"[^"]*?([^"/]*)"', self.source.text)]
        named = [found for found in uses if span.source.name.endswith(found[1])]
        return Span(self.source, *(named or uses)[0].span()) if uses else Span(self.source, 0, 0)

    def describe(self, offset: int) -> tuple[Span, str, str] | None:
        """The smallest phrase at `offset`, its type, and the manual's line if it is a built-in name."""
        if not (node := self._node_at(self._inside(offset))):
            return None
        type_ = self.solver.readable(node.type)[0]
        if not isinstance(node, s.Name):
            return (
                node.span,
                f"{node.label} : {type_}" if isinstance(node, s.Field) and not node.value else str(type_),
                "",
            )
        name = node.binder.name if node.binder else node.name
        entry = manual.entries().get(name) if not node.binder or node.binder in self.library.definitions else None
        return (
            node.span,
            f"{show_name(node.name)} : {type_}",
            f"`{entry.usage}`: {entry.meaning}" if entry and entry.meaning else "",
        )

    def definition(self, offset: int) -> Span | None:
        node = self._node_at(offset := self._inside(offset))
        if not (word := self._word_at(offset)):
            return None
        match node:
            case s.Name(_, Var() as variable) if node.span.start >= word.start - 2:
                let = self.library.definitions.get(variable)
                return (
                    next(name.span for name in s.names(let) if name.binder is variable)
                    if let
                    else self._bindings.get(variable)
                )
            case s.Construct(name) if node.span.start <= word.start and _text(word).endswith(name):
                return self._declared(node.type, name, node.tag)
            case s.Field(record, label) if _text(word).endswith(label):
                return self._declared(record.type, label)
            case s.Record(labels) if _text(word).rpartition(".")[2] in labels:
                return self._declared(node.type, _text(word).rpartition(".")[2])
        return self._named(_text(word), offset)

    def completions(self, offset: int) -> dict[str, tuple[str, str]]:
        """What could stand at `offset` after the last dot, each with its kind and perhaps its type."""
        scope, before = self.survey.scope, self.source.text[max(0, offset - 200) : offset]
        found = re.search(r"((?:(?<![\w'])[A-Z][\w']*\.)*)[\w']*\Z", before)
        assert found
        path = found[1]
        if not path and before[: found.start()].endswith("."):
            return dict.fromkeys(chain(scope.labels, *[each.labels for each in scope.modules.values()]), ("Field", ""))
        try:
            inside = scope.find_module(path[:-1], NOWHERE) if path else scope
        except Error:
            return {}
        names = [*inside.values] if path else [*scope.values, *scope.outer_names]
        offered = {name: ("Keyword", "") for name in KEYWORDS - {"_"} if not path}
        offered |= {name: ("Variable", "") for name in self._words_before(offset - len(found[0])) if not path}
        offered |= dict.fromkeys(inside.constructors, ("Constructor", ""))
        offered |= {
            name.partition(".")[0]: ("Module", "") for name in [*inside.modules, *[n for n in names if "." in n]]
        }
        for name in [name for name in names if "." not in name]:
            scheme = inside.values.get(name)
            own = scheme and not scheme.outside and str(self.solver.readable(scheme.variable.type)[0])
            entry = manual.entries().get(path + name)
            offered[name] = "Value", own or (entry.usage if entry else "")
        return {name: offer for name, offer in offered.items() if re.fullmatch(WORD, name)}

    @cached_property
    def _bindings(self) -> dict[Var, Span]:
        """Where each variable is bound. That is its first place in a pattern."""
        places: dict[Var, Span] = {}
        for node in s.descendants(*self.survey.typed.statements):
            for name in s.names(*s.patterns_of(node)):
                if name.binder:
                    places.setdefault(name.binder, name.span)
        return places

    def _inside(self, offset: int) -> int:
        """A cursor at the end of a word means that word."""
        return offset - bool(re.compile(r"(?<=[\w'])(?![^\s,;)\]}|])").match(self.source.text, offset))

    def _node_at(self, offset: int) -> s.Node | None:
        """Of phrases with one place, such as those that a format becomes, the outermost."""
        statements = [each for each in self.survey.typed.statements if each.span.source is self.source]
        roots = [each for each in statements if each.span.start <= offset <= each.span.end]
        around = [n for n in s.descendants(*roots) if isinstance(n, s.Term) and n.span.start <= offset < n.span.end]
        return min(around, key=lambda node: node.span.end - node.span.start, default=None)

    def _word_at(self, offset: int) -> Span | None:
        places = (Span(self.source, word.start_pos or 0, word.end_pos or 0) for word in tokens(self.source.text))
        return next((place for place in places if place.start <= offset < place.end), None)

    def _words_before(self, offset: int) -> list[str]:
        """The names in the definition that is being written, which may not parse yet."""
        start = self.source.text.rfind("\nlet ", 0, offset) + 1
        return [str(word) for word in tokens(self.source.text[start:offset]) if word.type == "NAME"]

    def _declared(self, type_: Type, word: str, tag: int = 0) -> Span | None:
        """Where the declaration of a type has `word`."""
        name = self.solver.head(type_).name
        if name not in self.solver.variants or (place := self.solver.variants[name].constructors[tag].place) is NOWHERE:
            return None
        found = re.compile(rf"(?<![\w']){re.escape(word)}(?![\w'])").search(place.source.text, place.end)
        return Span(place.source, *found.span()) if found and name != EXN.name else place

    def _named(self, path: str, offset: int) -> Span | None:
        """The latest type or module before `offset` that has the last name of `path`."""
        name = path.rpartition(".")[2]
        declared = [node for node in _declarations(self.survey.typed.written) if node.name == name]
        before = [node.span for node in declared if node.span.source is not self.source or node.span.start <= offset]
        return before[-1] if before else declared[0].span if declared else None


def _declarations(items: Sequence[s.Item]) -> Iterator[s.TypeDefinition | s.Module]:
    return (node for node in s.descendants(*items) if isinstance(node, s.TypeDefinition | s.Module))


def _text(span: Span) -> str:
    return span.source.text[span.start : span.end]
