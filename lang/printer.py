"""From the syntax tree to text that parses back to the same program."""

import math
import re
from collections.abc import Sequence
from typing import assert_never

from nablam.lang import syntax as s
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.layout import NEWLINE, SPACE, Doc, Group, Indented, Line, joined, lay_out
from nablam.lang.literals import show_scalar
from nablam.lang.types import Constructor, Type, show_type

# How tightly each form binds. A form stands bare where the level asked for is at most its own.
# OPEN is a place where nothing follows that `fun` or `match` could swallow.
OPEN, SEQUENCE, IF, ASSIGN, OR, AND, COMPARE, CONCAT, CONS, ADD, MULTIPLY, NEGATE, POWER, APPLY, INDEX, ATOM = range(16)

_INFIX = {
    operator: level
    for level, operators in {
        ASSIGN: ":=",
        OR: "||",
        AND: "&&",
        COMPARE: "= <> < <= > >= |>",
        CONCAT: "@ @@ ^",
        ADD: "+ - +. -.",
        MULTIPLY: "* / *. /. mod",
        POWER: "**",
    }.items()
    for operator in operators.split()
}
_LEFT_ASSOCIATIVE = (COMPARE, ADD, MULTIPLY)


def show_term(term: s.Term) -> str:
    return " ".join(line.text.strip() for line in lay_out(Printer().term(term, OPEN)))


class Printer:
    def lines(self, item: s.Item) -> list[Line]:
        """A top-level item."""
        if isinstance(item, s.TypeGroup):
            keywords = ["type", *["and"] * (len(item.definitions) - 1)]
            return lay_out(Group(*joined(map(_type_definition, keywords, item.definitions), NEWLINE)))
        if isinstance(item, s.Let):
            return lay_out(self.let(item, NEWLINE, NEWLINE))
        return lay_out(Group(";; ", self.term(item, OPEN), indent=3))

    def term(self, term: s.Term, level: int) -> Doc:
        own, doc = self.bare(term, level)
        if own < level:
            doc = Group("(", doc, ")", indent=1)
        return Group(term.span, doc) if isinstance(term, s.Apply | s.Construct) and term.span is not NOWHERE else doc

    def bare(self, term: s.Term, level: int) -> tuple[int, Doc]:
        """The level of `term` and its text without parentheses."""
        match term:
            case s.Literal(value):
                infinite = isinstance(value, float) and math.isinf(value)
                text = show_scalar(value).replace("inf", "1e999") if infinite else show_scalar(value)
                return NEGATE if text[0] == "-" else ATOM, text
            case s.Name(text):
                return ATOM, f"( {text} )" if text in _INFIX or text == "!" else text
            case s.Wildcard():
                return ATOM, "_"
            case s.Tuple(items):
                return ATOM, self.items("(", items, ",", ")")
            case s.List(items):
                return ATOM, self.items("[", items, ";", "]")
            case s.Array(items):
                return ATOM, self.items("[|", items, ";", "|]")
            case s.Construct("::", s.Tuple((head, tail))):
                return CONS, Group(self.term(head, CONS + 1), " ::", SPACE, self.term(tail, CONS))
            case s.Construct(name, argument):
                return (APPLY, Group(f"{name} ", self.term(argument, INDEX))) if argument else (ATOM, name)
            case s.Annotated(inner, annotation):
                return ATOM, Group("(", self.term(inner, OR), " : ", _type(annotation), ")", indent=1)
            case s.Alias(pattern, name):
                return ATOM, Group("(", self.term(pattern, ASSIGN), f" as {name.name})")
            case s.Either(left, right):
                return ASSIGN, Group(self.term(left, ASSIGN), " | ", self.term(right, OR))
            case s.Apply():
                return self.application(term)
            case s.Lambda(parameters, body):
                header = joined([self.term(parameter, ATOM) for parameter in parameters], " ")
                return OPEN, Group(term.span, "fun ", *header, " ->", Indented(SPACE, self.term(body, OPEN)))
            case s.Match(scrutinee, cases):
                header = ["match ", self.term(scrutinee, ASSIGN), " with"] if scrutinee else ["function"]
                arms = [self.case(case, OPEN if case is cases[-1] else SEQUENCE) for case in cases]
                return OPEN, Group(term.span, *header, NEWLINE, *joined(arms, NEWLINE))
            case s.If():
                return IF, self.conditional(term)
            case s.While(condition, body):
                return APPLY, self.loop(term, ["while ", self.term(condition, ASSIGN)], body)
            case s.For(index, first, last, step, body):
                way = " to " if step > 0 else " downto "
                header = ["for ", self.term(index, ATOM), " = ", self.term(first, OR), way, self.term(last, OR)]
                return APPLY, self.loop(term, header, body)
            case s.Comprehension(index, size, item):
                header = ["[|for ", self.term(index, ATOM), " < ", self.term(size, CONCAT), " ->"]
                return ATOM, Group(term.span, *header, Indented(SPACE, self.term(item, OPEN)), "|]")
            case s.Block():
                statements, result = s.flatten_block(term)
                lines = [self.statement(statement) for statement in statements]
                lines.append(self.term(result, SEQUENCE if level == SEQUENCE else OPEN))
                return SEQUENCE, Group(*joined(lines, NEWLINE))
            case _:
                assert_never(term)

    def items(self, opener: str, items: Sequence[s.Term], separator: str, closer: str) -> Doc:
        parts = joined([self.term(item, OR) for item in items], separator, SPACE)
        return Group(opener, *parts, closer, indent=len(opener), fill=True)

    def application(self, term: s.Apply) -> tuple[int, Doc]:
        function = term.function
        match function.name if isinstance(function, s.Name) and not function.binder else "", term.arguments:
            case "~-" | "~-." as minus, (operand,):
                return NEGATE, Group(minus[1:], self.term(operand, INDEX))
            case "!", (operand,):
                return ATOM, Group("!", self.term(operand, ATOM))
            case "assert", (operand,):
                return APPLY, Group("assert ", self.term(operand, INDEX))
            case ".()", (array, index):
                return INDEX, self.index(array, index)
            case ".()<-", (array, index, value):
                return ASSIGN, Group(self.index(array, index), " <-", Indented(SPACE, self.term(value, OR)))
            case operator, (left, right) if operator in _INFIX:
                level = _INFIX[operator]
                sides = (level, level + 1) if level in _LEFT_ASSOCIATIVE else (level + 1, level)
                return level, Group(self.term(left, sides[0]), f" {operator}", SPACE, self.term(right, sides[1]))
        words = [self.term(word, INDEX) for word in (function, *term.arguments)]
        if isinstance(function, s.Construct):
            words[0] = Group("(", words[0], ")")
        return APPLY, Group(*joined(words, SPACE), indent=2, fill=True)

    def index(self, array: s.Term, index: s.Term) -> Doc:
        return Group(self.term(array, INDEX), ".(", self.term(index, OR), ")")

    def conditional(self, term: s.If) -> Doc:
        parts: list[Doc] = []
        rest: s.Term | None = term
        while isinstance(rest, s.If):
            header = ["if ", self.term(rest.condition, ASSIGN), " then"]
            parts.append(Group(rest.span, *header, self.branch(rest.then)))
            rest = rest.otherwise
            if rest:
                parts += [SPACE, "else " if isinstance(rest, s.If) else Group("else", self.branch(rest))]
        return Group(*parts)

    def branch(self, term: s.Term) -> Doc:
        if isinstance(term, s.Block | s.Match):
            return Group(" begin", Indented(NEWLINE, self.term(term, OPEN)), NEWLINE, "end")
        return Indented(SPACE, self.term(term, ASSIGN))

    def loop(self, term: s.Term, header: list[Doc], body: s.Term) -> Doc:
        return Group(term.span, *header, " do", Indented(SPACE, self.term(body, OPEN)), SPACE, "done")

    def case(self, case: s.Case, level: int) -> Doc:
        pattern = self.term(case.pattern, ASSIGN)
        guard = [" when ", self.term(case.guard, ASSIGN)] if case.guard else []
        return Group(case.span, "| ", pattern, *guard, " ->", Indented(SPACE, self.term(case.body, level), indent=4))

    def statement(self, statement: s.Statement) -> Doc:
        if isinstance(statement, s.Let):
            return Group(self.let(statement, NEWLINE), SPACE, "in")
        return Group(self.term(statement, IF), ";")

    def let(self, let: s.Let, *separator: Doc) -> Doc:
        keywords = ["let rec" if let.recursive else "let", *["and"] * (len(let.bindings) - 1)]
        return Group(*joined([self.binding(k, b) for k, b in zip(keywords, let.bindings, strict=True)], *separator))

    def binding(self, keyword: str, binding: s.Binding) -> Doc:
        pattern, value = binding.pattern, binding.value
        words: list[Doc] = [keyword, self.term(pattern, ASSIGN)]
        if isinstance(pattern, s.Name) and isinstance(value, s.Lambda):
            words += [self.term(parameter, ATOM) for parameter in value.parameters]
            value = value.body
            if isinstance(value, s.Annotated):
                words.append(Group(": ", _type(value.annotation)))
                value = value.term
        header = Group(*joined(words, SPACE), " =", indent=4, fill=True)
        return Group(binding.span, header, Indented(SPACE, self.term(value, OPEN)))


def _type(type_: Type) -> Doc:
    """A type that is too long for a line breaks after a `*` or an arrow."""
    return Group(*joined(re.split(r"(?<=[*>]) ", str(type_)), SPACE), indent=2, fill=True)


def _type_definition(keyword: str, definition: s.TypeDefinition) -> Doc:
    header = f"{keyword} {Type(definition.name, tuple(map(Type, definition.parameters)))} ="
    if isinstance(definition.body, Type):
        return Group(header, Indented(SPACE, _type(definition.body)))
    constructors = [_constructor(constructor) for constructor in definition.body]
    inline = Group(header, " ", *joined(constructors, " | "))
    lone_name = len(constructors) == 1 and not definition.body[0].fields  # This needs its bar, or it is an alias.
    if inline.width <= 80 and not lone_name and all(c.origin.source.builtin for c in definition.body):
        return inline
    if len(constructors) == 1:
        return Group(header, Indented(SPACE, "| " if lone_name else "", *constructors))
    return Group(header, Indented(*[part for c in constructors for part in (NEWLINE, "| ", c)]))


def _constructor(constructor: Constructor) -> Doc:
    fields = joined([show_type(field, 2) for field in constructor.fields], " *", SPACE)
    origin = constructor.origin
    comment = "" if origin.source.builtin else f"  (* line {origin.line} *)"
    return Group(origin, constructor.name, " of " if fields else "", *fields, comment, indent=4, fill=True)
