"""A string literal where a `format` is expected becomes the function that it describes, and is checked as that.

"%d: %5.2f"    becomes    Format (fun print n x -> print (string_of_int n ^ ": " ^ Printf.of_float "%5.2f" x))
"""

import re
from collections.abc import Sequence

from nablam.lang.diagnostics import Error, Span
from nablam.lang.parse import syntax as s
from nablam.lang.types import BOOL, CHAR, FLOAT, INT, STRING

MOST_CONVERSIONS = 1_000
WIDEST = 10_000

_PIECE = re.compile(r"([^%]+)|%([-+ #0]*)(\*|[0-9]*)(?:\.(\*|[0-9]*))?(.?)", re.DOTALL)
_TAKES = dict.fromkeys("diuxXon", (INT, "n")) | dict.fromkeys("feEgGFh", (FLOAT, "x"))
_TAKES |= dict.fromkeys("sS", (STRING, "text")) | dict.fromkeys("cC", (CHAR, "c")) | dict.fromkeys("bB", (BOOL, "b"))
_LITERAL = {"%": "%", "@": "@", "!": "", ",": ""}


def expand(text: str, span: Span) -> s.Term:
    parameters: list[s.Term] = []

    def call(name: str, *arguments: s.Term) -> s.Term:
        return s.Apply(s.Name(f"Stdlib.{name}", span=span), arguments, span=span)

    def literal(value: str | int) -> s.Term:
        return s.Literal(value, span=span)

    def joined(parts: Sequence[s.Term | str]) -> s.Term:
        terms: list[s.Term] = []
        for part in parts:
            if isinstance(part, str) and terms and isinstance(last := terms[-1], s.Literal):
                terms[-1] = literal(f"{last.value}{part}")
            elif part != "":
                terms.append(literal(part) if isinstance(part, str) else part)
        if len(terms) > 8:  # A chain of `^` would copy the text again at each piece.
            return call("String.concat", literal(""), s.List(tuple(terms), span=span))
        return call("^", terms[0], joined(terms[1:])) if len(terms) > 1 else terms[0] if terms else literal("")

    def parameter(letter: str) -> s.Term:
        type_, stem = _TAKES[letter]
        if len(parameters) == MOST_CONVERSIONS:
            raise Error("type", f"this format has more than {MOST_CONVERSIONS:,} conversions", span, "split it")
        name = s.Name(f"{stem}{len(parameters) + 1}", span=span)
        parameters.append(s.Annotated(name, type_._replace(name=f"Stdlib.{type_.name}"), span=span))
        return name

    def convert(written: str, flags: str, width: str, precision: str | None, letter: str) -> s.Term:
        if letter not in _TAKES:
            hint = "pass a string to `%s`" if letter in ("a", "t") else "a percent sign is `%%`"
            raise Error("type", f"a format has no conversion `{written[:20]}`", span, hint)
        if any(len(size) > 9 or (size.isdigit() and int(size) > WIDEST) for size in (width, precision or "")):
            raise Error("type", f"a width or a precision in a format is at most {WIDEST:,}", span)
        sizes = [parameter("d") if size == "*" else size for size in (width, precision or "")]
        value = parameter(letter)
        if written in ("%d", "%i", "%n"):
            return call("string_of_int", value)
        if _TAKES[letter][0] in (INT, FLOAT):
            shown = [size if isinstance(size, str) else call("string_of_int", size) for size in sizes]
            conversion = joined(
                [f"%{flags}", shown[0], "" if precision is None else ".", shown[1], letter.replace("n", "u")]
            )
            return call(f"Printf.of_{_TAKES[letter][0].name}", conversion, value)
        if letter != "s":
            value = call("String.make", literal(1), value) if letter == "c" else call("show", value)
        if not width or letter in "cC":
            return value
        size = literal(int(sizes[0])) if isinstance(sizes[0], str) else sizes[0]
        return call("Printf.pad", call("~-", size) if "-" in flags else size, value)

    pieces = [
        p[1] or _LITERAL[p[5]] if p[1] or p[5] in _LITERAL else convert(p[0], *p.groups()[1:])
        for p in _PIECE.finditer(text)
    ]
    finish = s.Name("finish", span=span)
    function = s.Lambda((finish, *parameters), s.Apply(finish, (joined(pieces),), span=span), span=span)
    return s.Construct("Stdlib.Format", function, span=span)
