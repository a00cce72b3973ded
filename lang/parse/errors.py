"""What the parser's failures mean, in plain words. Each function here gets text whose comments are blanked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from nablam.lang.diagnostics import Error, Span

DEEPEST_BRACKET = 2_000

At = Callable[[int, int], Span]  # From a start and an end in the text.

_CLOSERS = {"(": ")", "[": "]", "[|": "|]", "begin": "end", "do": "done"}
_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|\[\||\|\]|[][()]|(?<![\w\'])(?:begin|end|do|done)(?![\w\'])', re.S)

# Each of these tokens starts one kind of phrase and no other.
_PHRASES = {"if": "an expression", "**": "an operator", "_": "a pattern", "TYPE_VARIABLE": "a type"}
_LONE_TOKENS = {"NAME": "a name", "CONSTRUCTOR": "a constructor", "STRING": "a string"}
_CONNECTIVES = (*_CLOSERS.values(), "in", "then", "else", "with", "do", "to", "downto", "of", "=", "->", ";;")

# Habits from other languages. A row applies if the parser stops inside a match of it.
_HABITS = {
    r"===?": "equality is `=`",
    r"!==?": "inequality is `<>`",
    r"=>": "a function or a case has `->`",
    r"[-+*/]=|\+\+": "a ref changes with `r := !r + 1`, and `@` joins lists",
    r"//|/\*|#(?!use)": "a comment is `(* … *)`",
    r"%": "the remainder is `a mod b`",
    r"&": "both conditions are `a && b`",
    r"[{}]": "there are no braces: group with `( … )`, and use a tuple for a record",
    r"'[^'\n]*'|[“”„‘’]": 'a string has straight double quotes, `"`',
    r"[−–—]": "the minus sign is `-`",
    r"\.[0-9]": "a float starts with a digit, as in `0.5`",
    r"\.\[": "an item of an array is `a.(i)`",
    r"\belif\b.*?\bthen": "`elif` is written `else if`",
}


class Unfinished(Error):
    """A syntax error that more text at the end could mend."""


def too_large_int(span: Span) -> Error:
    return Error("syntax", "this number is too large for an int", span, "a float ends in `.0`")


def unclosed_brackets(text: str, at: At) -> list[re.Match[str]]:
    """The openers that have no partner. Brackets that nest too deep are refused."""
    opened: list[re.Match[str]] = []
    unclosed, awaited = [], Counter[str]()
    for found in _BRACKET.finditer(text):
        if found[0] in _CLOSERS:
            opened.append(found)
            awaited[_CLOSERS[found[0]]] += 1
            if len(opened) > DEEPEST_BRACKET:
                message = f"brackets are nested more than {DEEPEST_BRACKET:,} deep here"
                raise Error("syntax", message, at(*found.span()), "name the inner parts with `let`")
        while awaited[found[0]]:
            opener = opened.pop()
            awaited[_CLOSERS[opener[0]]] -= 1
            if _CLOSERS[opener[0]] == found[0]:
                break
            unclosed.append(opener)
    return sorted(unclosed + opened, key=lambda opener: opener.start())


def explain(failure: UnexpectedInput, lark: Lark, text: str, at: At) -> Error:
    token = failure.token if isinstance(failure, UnexpectedToken) else None
    start = len(text.rstrip()) if token is not None and token.type == "$END" else failure.pos_in_stream or 0
    line_start = text.rfind("\n", max(0, start - 200), start) + 1 or max(0, start - 200)
    for pattern, hint in _HABITS.items():
        for found in re.compile(pattern).finditer(text, line_start, start + 200):
            if found.start() <= start < found.end():
                return Error("syntax", f"`{found[0].split()[0][:40]}` has no meaning here", at(*found.span()), hint)
    if token is not None:
        assert isinstance(failure, UnexpectedToken)
        words = {terminal.name: terminal.pattern.value for terminal in lark.terminals if terminal.pattern.type == "str"}
        parser: Any = failure.interactive_parser
        allowed = {words.get(name, name) for name in parser.accepts()}
        return _unexpected(token, start, allowed, parser.parser_state.value_stack, text, at)
    if text[start] == '"':
        long = [found for found in _BRACKET.finditer(text, 0, start) if "\n" in found[0]]
        hint = f"the quote may be missing from the string at {at(*long[0].span())}, which spans lines" if long else ""
        return Unfinished("syntax", "this string is never closed", at(start, start + 1), hint)
    name = f"U+{ord(text[start]):04X} {unicodedata.name(text[start], '')}".strip()
    shown = f"`{text[start]}`" if "!" <= text[start] <= "~" else f"the character {name}"
    return Error("syntax", f"{shown} has no meaning here", at(start, start + 1))


def _unexpected(token: Token, start: int, allowed: set[str], stack: Sequence[Any], text: str, at: At) -> Error:
    """`stack` holds the parts of the phrases that the parser has begun."""
    fault = Error if token else Unfinished
    here = at(start, start + len(token))
    found = "a string" if token.type == "STRING" else f"`{token[:40]}`" if token else "the end of the text"
    place = f"{found} on line {here.line}" if token else found
    for opener in [opener for opener in unclosed_brackets(text, at) if opener.start() < start][-1:]:
        if not token or not allowed.isdisjoint({_CLOSERS[opener[0]], "in"}):
            hint = f"a `{_CLOSERS[opener[0]]}` must come before {place}"
            return fault("syntax", f"this `{opener[0]}` is never closed", at(*opener.span()), hint)
    if "in" in allowed and ";;" not in allowed and (let := _waiting_let(stack)) is not None:
        hint = f"a `let` inside an expression is `let x = … in …`, and this one runs on to {place}"
        if re.search(r"(?<!;);\s*\n$", text[:let]):
            hint = "if it is a new definition, remove the `;` before it"
        return fault("syntax", "this `let` has no `in`", at(let, let + 3), hint)
    hint = ""
    if token in _CLOSERS.values() and not any(closer in allowed for closer in _CLOSERS.values()) and ";;" in allowed:
        return Error("syntax", f"this {found} closes nothing", here)
    if ";;" in allowed and (token == "in" or here.column == 1):
        hint = "after a definition, an expression needs `;;` or `let () =` before it"
    elif token == "else" and "then" not in allowed:
        hint = "several statements after `then` go in `begin … end`"
    elif token in ("if", "fun", "function", "match", "let") and "**" in allowed:
        hint = f"as an argument, `{token} …` needs parentheses; as a statement, a `;` before it"
    elif token.isalpha() and token.type not in _LONE_TOKENS and "_" in allowed:
        hint = f"`{token}` is a keyword, so it cannot be a name"
    return fault("syntax", f"expected {_in_words(allowed)}, but found {found}", here, hint)


def _waiting_let(stack: Sequence[Any]) -> int | None:
    """Where the innermost `let` that has not met its `in` starts."""
    for part, following in reversed(list(zip(stack, [*stack[1:], None], strict=True))):
        keyword: Any = part.children[0] if isinstance(part, Tree) and part.data == "definition" else part
        if keyword == "let" and following != "in":
            return int(keyword.start_pos)
    return None


def _in_words(allowed: set[str]) -> str:
    phrases = [phrase for token, phrase in _PHRASES.items() if token in allowed]
    if "_" in allowed and not allowed.isdisjoint({"=", "->"}):
        phrases = ["a parameter"]
    phrases = phrases or [phrase for token, phrase in _LONE_TOKENS.items() if token in allowed]
    # Where `+` is allowed, `=` is one more operator.
    phrases += [f"`{word}`" for word in _CONNECTIVES if word in allowed and not (word == "=" and "PLUS" in allowed)]
    phrases += ["a definition"] * ("type" in allowed)
    *others, last = phrases or [f"`{word}`" for word in sorted(allowed)]
    return f"{', '.join(others)} or {last}" if others else last
