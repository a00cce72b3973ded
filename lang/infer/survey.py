"""Checking a program past its errors, for `nablam check` and for editors.

A definition with an error is left out, and its names then fit any use. So each error is reported once, where it is.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from attrs import frozen
from lark import Token

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.infer.errors import Unbound
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.scope import Scheme, Scope
from nablam.lang.infer.typed import Typed
from nablam.lang.library import Library
from nablam.lang.parse import syntax as s
from nablam.lang.parse.lexer import tokens
from nablam.lang.parse.sources import parse_with_uses

MOST_ERRORS = 100

_STARTS = {"let", "type", "exception", "module", "open", "include", "#use"}
_ENDS = {"NAME", "CONSTRUCTOR", "TYPE_VARIABLE", "INT", "FLOAT", "STRING", "CHAR", "STRAY", "true", "false"}
_ENDS |= {")", "]", "|]", "}", "end", "done", ";;"}


@frozen(eq=False)
class Survey:
    """`typed` has the statements that are sound, and `scope` is that at the end. Only with no error can it run."""

    typed: Typed
    scope: Scope
    errors: list[Error]


def survey(source: Source) -> Survey:
    library = Library()
    inference = _Forgiving(library)
    try:
        items = parse_with_uses(source)
    except Error as error:
        items = inference.salvage(source, error)
    try:
        statements = inference.items(items)
    except Error as error:  # A type past its limit, or an error too many.
        statements, inference.errors = [], list(dict.fromkeys([*inference.errors, error]))
    library.solver.settle()
    errors = sorted(inference.errors, key=lambda error: (error.span.source is source, error.span.start))
    return Survey(Typed(items, statements, library), inference.scope, errors[:MOST_ERRORS])


class _Forgiving(Inference):
    def __init__(self, library: Library) -> None:
        super().__init__(library.solver, library.scope())
        self.errors: list[Error] = []
        self.lost: set[str] = set()  # The words of what has been left out. One that is then unbound is no news.
        self.unsure = False  # Whether something has been left out that could have defined any name.

    def salvage(self, source: Source, first: Error) -> list[s.Item]:
        """The items of each piece of the text that parses alone. The whole text has the error `first`."""
        items: list[s.Item] = []
        known: dict[str, object] = {}
        self.errors.append(first)
        for piece, words in _pieces(source):
            try:
                items += (found := parse_with_uses(source, known, piece))
                known |= {name.name: name for name in s.written_names(*found)}
            except Error as error:
                # The first error may show itself only in the next piece, as an unclosed bracket does.
                if error.span.source is source is first.span.source and piece.start > first.span.start:
                    self.errors.append(error)
                self.lost.update(_defined_by(words))
                self.unsure |= words[0] in ("#use", "open", "include")
        return items

    def failed(self, item: s.Item, error: Error) -> list[s.Statement]:
        if self.solver.level:  # A local module fails with the definition that it is in.
            raise error
        if not (isinstance(error, Unbound) and (self.unsure or not self.lost.isdisjoint(error.name.split(".")))):
            self.errors.append(error)
        if len(self.errors) > 2 * MOST_ERRORS:
            raise error
        self.answer, self.delimited, self.owner = None, None, ""
        for name in s.written_names(item):
            anything = self.solver.fresh(level=1)
            self.scope.define("values", name.name, Scheme(Var(self.path + name.name, anything), (anything.name,)))
        if isinstance(item, s.Declaration):
            self.lost.update(_declared(item))
            self.unsure |= isinstance(item, s.Open)
        return []


def _defined_by(words: Sequence[Token]) -> Iterator[Token]:
    """What a piece that does not parse may have been meant to define. For a `let`, that is before an `=`."""
    heading = False
    for word in words:
        heading = word in _STARTS or word == "and" or (heading and (word != "=" or "let" not in words[:2]))
        yield from [word] * heading


def _declared(item: s.Declaration) -> Iterator[str]:
    named = item.definitions if isinstance(item, s.TypeGroup) else [item] if isinstance(item, s.Module) else []
    yield from (each.name for each in named)
    bodies = [each.body for each in named if isinstance(each, s.TypeDefinition)]
    for body in [item.constructors] if isinstance(item, s.Exceptions) else bodies:
        for constructor in body if type(body) is tuple else ():
            yield from (constructor.name, *constructor.labels)


def _pieces(source: Source) -> Iterator[tuple[Span, Sequence[Token]]]:
    """The text cut before each definition that starts in the first column, outside any `struct`."""
    words, cuts, opened = list(tokens(source.text)), [0], list[str]()
    for position, (before, word) in enumerate(pairwise(words), 1):
        if before.type in ("struct", "begin"):
            opened.append(before.type)
        elif before.type == "end":
            with suppress(IndexError):
                opened.pop()
        at_margin = word.type in _STARTS and source.text[(word.start_pos or 0) - 1] == "\n"
        if (word.type == ";;" or (at_margin and before.type in _ENDS)) and "struct" not in opened[:1]:
            cuts.append(position)
    starts = [0, *[words[cut].start_pos or 0 for cut in cuts[1:]], len(source.text)]
    for (start, end), (first, last) in zip(pairwise(starts), pairwise([*cuts, len(words)]), strict=True):
        yield Span(source, start, end), words[first:last]
