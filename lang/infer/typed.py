"""A program that has been read and has passed inference: the stage `parse`."""

from attrs import evolve, frozen

from nablam.lang.diagnostics import Error, Notice, Source, Span
from nablam.lang.infer.errors import describe
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.lint import warnings
from nablam.lang.library import Library
from nablam.lang.parse import syntax as s
from nablam.lang.parse.sources import parse_with_uses
from nablam.lang.types import UNIT, Type, arrow, holding


@frozen(eq=False)
class Typed:
    """`written` is the program as the user wrote it, and `statements` the same with types."""

    written: list[s.Item]
    statements: list[s.Statement]
    library: Library

    def warnings(self) -> list[Notice]:
        return list(warnings(self.statements, self.library.solver))

    def signatures(self) -> list[tuple[str, Type]]:
        """Each top-level name with its type."""
        return [(v.name, self.library.solver.readable(v.type, weak=True)[0]) for v in s.defined(*self.statements)]


def check_source(source: Source) -> Typed:
    return check_items(parse_with_uses(source))


def check_expression(source: Source) -> Typed:
    """A program that prints the value of its last expression, unless that is unit."""
    items = parse_with_uses(source)
    if not items or not isinstance(last := items[-1], s.Term):
        end = Span(source, len(source.text), len(source.text))
        raise Error("syntax", "an expression is missing here", end, "a definition goes on with `in`")
    typed = check_items(items)
    type_ = typed.library.solver.resolve(typed.statements[-1].type)
    if type_ == UNIT:
        return typed
    if holding(typed.library.solver.variants, "->", "ref")(type_):
        message = f"only data can be printed, but this is {describe(typed.library.solver.readable(type_)[0])}"
        raise Error("type", message, last.span)
    *statements, value = typed.statements
    assert not isinstance(value, s.Let)
    printing = s.Apply(s.Name("print", span=last.span, type=arrow([type_], UNIT)), (value,), span=last.span)
    return evolve(typed, statements=[*statements, printing])


def check_items(items: list[s.Item]) -> Typed:
    library = Library()
    statements = Inference(library.solver, library.scope()).items(items)
    library.solver.settle()
    return Typed(items, statements, library)
