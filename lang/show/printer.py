"""From the syntax tree to text that parses back to the same program."""

import math
import re
from collections.abc import Sequence
from typing import assert_never

from nablam.lang.diagnostics import NOWHERE
from nablam.lang.literals import quote_char, show_scalar
from nablam.lang.parse import syntax as s
from nablam.lang.parse.lexer import operator_class
from nablam.lang.show.layout import NEWLINE, SPACE, Doc, Group, Indented, Line, joined, lay_out
from nablam.lang.types import Constructor, Type, show_type

# How tightly each form binds. A form stands bare where the level asked for is at most its own.
# OPEN is a place where nothing follows that `fun` or `match` could swallow.
OPEN, SEQUENCE, IF, ASSIGN, OR, AND, COMPARE, CONCAT, CONS, ADD, MULTIPLY, NEGATE, POWER, APPLY, INDEX, ATOM = range(16)

_FIXED = {"||": OR, "&&": AND}
_LEVELS = {"COMPARE": COMPARE, "CONCATENATE": CONCAT, "PLUS": ADD, "MINUS": ADD, "TIMES": MULTIPLY, "POWER": POWER}
_LEFT_ASSOCIATIVE = (COMPARE, ADD, MULTIPLY)


def show_term(term: s.Term) -> str:
    return " ".join(line.text.strip() for line in lay_out(_term(term, OPEN)))


def show_item(item: s.Item) -> list[Line]:
    """The lines of a top-level item."""
    return lay_out(_item(item))


def show_name(name: str) -> str:
    """An operator goes in parentheses."""
    path, last = re.findall(r"^((?:\w[\w']*\.(?=.))*)(.*)", name, re.DOTALL)[0] if name[:1].isupper() else ("", name)
    is_operator = last == ":=" or operator_class(last) or re.match(r"(let|and)[^\w'.]", last)
    return f"{path}( {last} )" if last and is_operator else name


def _item(item: s.Item) -> Doc:
    match item:
        case s.TypeGroup(definitions):
            keywords = ["type", *["and"] * (len(definitions) - 1)]
            return Group(*joined(map(_type_definition, keywords, definitions), NEWLINE))
        case s.Exceptions(constructors):
            return Group(*joined([Group("exception ", _constructor(each)) for each in constructors], NEWLINE))
        case s.Open(path, exported):
            return f"{'include' if exported else 'open'} {path}"
        case s.Module(name, str(path)):
            return f"module {name} = {path}"
        case s.Module(name, tuple(items)):
            body = Indented(*[part for inner in items for part in (NEWLINE, _item(inner))])
            return Group(f"module {name} = struct", body, NEWLINE, "end")
        case s.Let():
            return _let(item, NEWLINE, NEWLINE)
    assert not isinstance(item, s.Module)
    return Group(";; ", _term(item, OPEN), indent=3)


def _term(term: s.Term, level: int) -> Doc:
    own, doc = _bare(term, level)
    if own < level:
        doc = Group("(", doc, ")", indent=1)
    return doc if term.span is NOWHERE else Group(term.span, doc)


def _bare(term: s.Term, level: int) -> tuple[int, Doc]:
    """The level of `term` and its text without parentheses."""
    match term:
        case s.Literal(value):
            infinite = isinstance(value, float) and math.isinf(value)
            text = show_scalar(value).replace("inf", "1e999") if infinite else show_scalar(value)
            return NEGATE if text[0] == "-" else ATOM, text
        case s.Char(first, last):
            return ATOM, quote_char(first) if first == last else f"{quote_char(first)} .. {quote_char(last)}"
        case s.Name(text):
            return ATOM, show_name(text)
        case s.Wildcard():
            return ATOM, "_"
        case s.Tuple(items):
            return ATOM, _items("(", items, ",", ")")
        case s.List(items):
            return ATOM, _items("[", items, ";", "]")
        case s.Array(items):
            return ATOM, _items("[|", items, ";", "|]")
        case s.Construct("::", s.Tuple((head, tail))):
            return CONS, Group(_term(head, CONS + 1), " ::", SPACE, _term(tail, CONS))
        case s.Construct(name, argument):
            return (APPLY, Group(f"{name} ", _term(argument, INDEX))) if argument else (ATOM, name)
        case s.Record():
            return ATOM, _record(term)
        case s.Field(record, label, value):
            place = Group(_subject(record), f".{label}")
            return (ASSIGN, Group(place, " <-", Indented(SPACE, _term(value, OR)))) if value else (INDEX, place)
        case s.Local(declaration, body):
            return OPEN, Group("let ", _item(declaration), " in", NEWLINE, _term(body, OPEN))
        case s.Annotated(inner, annotation):
            return ATOM, Group("(", _term(inner, OR), " : ", _type(annotation), ")", indent=1)
        case s.Alias(pattern, name):
            return ATOM, Group("(", _term(pattern, ASSIGN), f" as {name.name})")
        case s.Either(left, right):
            return ASSIGN, Group(_term(left, ASSIGN), " | ", _term(right, OR))
        case s.Apply():
            return _application(term)
        case s.Lambda(parameters, body):
            header = joined([_term(parameter, ATOM) for parameter in parameters], " ")
            return OPEN, Group(term.span, "fun ", *header, " ->", Indented(SPACE, _term(body, OPEN)))
        case s.Match():
            return OPEN, _match(term)
        case s.If():
            return IF, _conditional(term, level)
        case s.While(condition, body):
            return APPLY, _loop(term, ["while ", _term(condition, ASSIGN)], body)
        case s.For(index, first, last, step, body, state, start):
            way = " to " if step > 0 else " downto "
            header = ["for ", _term(index, ATOM), " = ", _term(first, OR), way, _term(last, OR)]
            carried: list[Doc] = (
                [SPACE, Group("with ", _term(state, ATOM), " = ", _term(start, OR))] if state and start else []
            )
            return APPLY, _loop(term, [Group(Group(*header), *carried, indent=4)], body)
        case s.Comprehension(index, size, item):
            header = ["[|for ", _term(index, ATOM), " < ", _term(size, CONCAT), " ->"]
            return ATOM, Group(term.span, *header, Indented(SPACE, _term(item, OPEN)), "|]")
        case s.Block():
            statements, result = s.flatten_block(term)
            lines = [_statement(statement) for statement in statements]
            lines.append(_term(result, SEQUENCE if level == SEQUENCE else OPEN))
            return SEQUENCE, Group(*joined(lines, NEWLINE))
        case _:
            assert_never(term)


def _items(opener: str, items: Sequence[s.Term], separator: str, closer: str) -> Doc:
    parts = joined([_term(item, OR) for item in items], separator, SPACE)
    return Group(opener, *parts, closer, indent=len(opener), fill=True)


def _record(term: s.Record) -> Doc:
    def field(label: str, item: s.Term) -> Doc:
        return label if isinstance(item, s.Name) and item.name == label else Group(f"{label} = ", _term(item, OR))

    base = [_term(term.base, INDEX), " with", SPACE] if term.base else []
    fields = [*map(field, term.labels, term.items), *["_"] * term.open]
    return Group("{", *base, *joined(fields, ";", SPACE), "}", indent=1, fill=True)


def _match(term: s.Match) -> Doc:
    if not term.scrutinee:
        header: Doc = "function"
    elif term.cases and not isinstance(term.scrutinee, s.Block):
        header = Group("match ", _term(term.scrutinee, ASSIGN), " with")
    else:
        header = Group("match" if term.cases else "try", Indented(SPACE, _term(term.scrutinee, OPEN)), SPACE, "with")
    cases = [("| ", case) for case in term.cases]
    cases += [("| exception " if term.cases else "| ", case) for case in term.handlers]
    arms = [_case(start, case, OPEN if case is cases[-1][1] else SEQUENCE) for start, case in cases]
    return Group(term.span, header, NEWLINE, *joined(arms, NEWLINE))


def _subject(term: s.Term) -> Doc:
    """What stands before a dot. A constructor there would be read as a module."""
    return Group("(", _term(term, OPEN), ")") if isinstance(term, s.Construct) else _term(term, INDEX)


def _application(term: s.Apply) -> tuple[int, Doc]:
    function = term.function
    match function.name if isinstance(function, s.Name) and not function.binder else "", term.arguments:
        case "~-" | "~-." as minus, (operand,):
            return NEGATE, Group(minus[1:], _term(operand, INDEX))
        case "!", (operand,):
            return ATOM, Group("!", _term(operand, ATOM))
        case "assert", (operand,):
            return APPLY, Group("assert ", _term(operand, INDEX))
        case ".()", (array, index):
            return INDEX, _index(array, index)
        case ".()<-", (array, index, value):
            return ASSIGN, Group(_index(array, index), " <-", Indented(SPACE, _term(value, OR)))
        case ":=", (cell, value):
            return ASSIGN, Group(_term(cell, OR), " :=", Indented(SPACE, _term(value, ASSIGN)))
        case operator, (left, right) if operator and (
            level := _FIXED.get(operator) or _LEVELS.get(operator_class(operator) or "")
        ):
            sides = (level, level + 1) if level in _LEFT_ASSOCIATIVE else (level + 1, level)
            return level, Group(_term(left, sides[0]), f" {operator}", SPACE, _term(right, sides[1]))
    words = [_term(word, INDEX) for word in (function, *term.arguments)]
    if isinstance(function, s.Construct):
        words[0] = Group("(", words[0], ")")
    return APPLY, Group(*joined(words, SPACE), indent=2, fill=True)


def _index(array: s.Term, index: s.Term) -> Doc:
    return Group(_subject(array), ".(", _term(index, OR), ")")


def _conditional(term: s.If, level: int) -> Doc:
    parts: list[Doc] = []
    rest: s.Term | None = term
    while isinstance(rest, s.If):
        header = ["if ", _term(rest.condition, ASSIGN), " then"]
        parts.append(Group(rest.span, *header, _branch(rest.then)))
        gap, rest = " " if isinstance(rest.then, s.Block | s.Match) else SPACE, rest.otherwise
        if isinstance(rest, s.If):
            parts += [gap, "else "]
        elif rest and _may_run_on(rest, level):
            parts += [gap, Group("else", Indented(NEWLINE, _term(rest, level)))]
        elif rest:
            parts += [gap, Group("else", _branch(rest))]
    return Group(*parts)


def _may_run_on(last: s.Term, level: int) -> bool:
    """A `let` or a `match` reaches as far as it can, so it needs no `begin` where nothing follows."""
    if isinstance(last, s.Block):
        return level in (OPEN, SEQUENCE) and isinstance(next(iter(last.statements), None), s.Let)
    return isinstance(last, s.Match) and level == OPEN


def _branch(term: s.Term) -> Doc:
    if isinstance(term, s.Block | s.Match):
        return Group(" begin", Indented(NEWLINE, _term(term, OPEN)), NEWLINE, "end")
    return Indented(SPACE, _term(term, ASSIGN))


def _loop(term: s.Term, header: list[Doc], body: s.Term) -> Doc:
    return Group(term.span, *header, " do", Indented(SPACE, _term(body, OPEN)), SPACE, "done")


def _case(start: str, case: s.Case, level: int) -> Doc:
    pattern = _term(case.pattern, ASSIGN)
    guard = [" when ", _term(case.guard, ASSIGN)] if case.guard else []
    return Group(case.span, start, pattern, *guard, " ->", Indented(SPACE, _term(case.body, level), indent=4))


def _statement(statement: s.Statement) -> Doc:
    if isinstance(statement, s.Let):
        return Group(_let(statement, NEWLINE), SPACE, "in")
    return Group(_term(statement, IF), ";")


def _let(let: s.Let, *separator: Doc) -> Doc:
    keywords = ["let rec" if let.recursive else "let", *["and"] * (len(let.bindings) - 1)]
    return Group(*joined([_binding(k, b) for k, b in zip(keywords, let.bindings, strict=True)], *separator))


def _binding(keyword: str, binding: s.Binding) -> Doc:
    pattern, value = binding.pattern, binding.value
    words: list[Doc] = [keyword, _term(pattern, ASSIGN)]
    if isinstance(pattern, s.Name) and isinstance(value, s.Lambda):
        words += [_term(parameter, ATOM) for parameter in value.parameters]
        value = value.body
        if isinstance(value, s.Annotated):
            words.append(Group(": ", _type(value.annotation)))
            value = value.term
    header = Group(*joined(words, SPACE), " =", indent=4, fill=True)
    return Group(binding.span, header, Indented(SPACE, _term(value, OPEN)))


def _type(type_: Type) -> Doc:
    """A type that is too long for a line breaks after a `*` or an arrow."""
    return Group(*joined(re.split(r"(?<=[*>]) ", str(type_)), SPACE), indent=2, fill=True)


def _type_definition(keyword: str, definition: s.TypeDefinition) -> Doc:
    header = f"{keyword} {Type(definition.name, tuple(map(Type, definition.parameters)))} ="
    if isinstance(definition.body, Type):
        return Group(header, Indented(SPACE, _type(definition.body)))
    if len(definition.body) == 1 and definition.body[0].labels and not definition.inline:
        return Group(header, Indented(SPACE, _labelled(definition.body[0])))
    constructors = [_constructor(constructor) for constructor in definition.body]
    inline = Group(header, " ", *joined(constructors, " | "))
    lone_name = len(constructors) == 1 and not definition.body[0].fields  # This needs its bar, or it is an alias.
    if inline.width <= 80 and not lone_name and all(c.origin.source.builtin for c in definition.body):
        return inline
    if len(constructors) == 1:
        return Group(header, Indented(SPACE, "| " if lone_name else "", *constructors))
    return Group(header, Indented(*[part for c in constructors for part in (NEWLINE, "| ", c)]))


def _labelled(constructor: Constructor) -> Doc:
    fields = [
        Group("mutable " * (label in constructor.mutable), f"{label} : ", _type(field))
        for label, field in zip(constructor.labels, constructor.fields, strict=True)
    ]
    return Group("{", *joined(fields, ";", SPACE), "}", indent=1, fill=True)


def _constructor(constructor: Constructor) -> Doc:
    fields = joined([show_type(field, 2) for field in constructor.fields], " *", SPACE)
    fields = [_labelled(constructor)] if constructor.labels else fields
    origin = constructor.origin
    comment = "" if origin.source.builtin else f"  (* line {origin.line} *)"
    return Group(origin, constructor.name, " of " if fields else "", *fields, comment, indent=4, fill=True)
