"""What the parser's failures mean, in plain words."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lark import Token, Tree

from nablam.lang.diagnostics import Error, Span
from nablam.lang.parse.lexer import KEYWORDS

DEEPEST_BRACKET = 2_000

At = Callable[[int, int], Span]  # From a start and an end in the text.

_CLOSERS = {
    "(": ")",
    "[": "]",
    "[|": "|]",
    "{": "}",
    "begin": "end",
    "do": "done",
    "struct": "end",
    ".(": ")",
    ".[": "]",
}

# Each of these tokens starts one kind of phrase and no other.
_PHRASES = {"if": "an expression", "POWER": "an operator", "_": "a pattern", "TYPE_VARIABLE": "a type"}
_LONE_TOKENS = {"NAME": "a name", "CONSTRUCTOR": "a constructor", "STRING": "a string"}
_CONNECTIVES = (
    ")",
    "]",
    "|]",
    "}",
    "end",
    "done",
    "in",
    "then",
    "else",
    "with",
    "do",
    "to",
    "downto",
    "of",
    "=",
    "->",
    ";;",
)

# Habits from other languages. A row applies if the parser stops inside a match of it, or the match is an unbound name.
HABITS = {
    r"===": "equality is `=`",
    r"!==": "inequality is `<>`",
    r"=>": "a function or a case has `->`",
    r"[-+*/]=|\+\+": "a ref changes with `r := !r + 1`, and `@` joins lists",
    r"//|/\*|#(?!use)": "a comment is `(* … *)`",
    r"%": "the remainder is `a mod b`",
    r"(?<!&)&(?!&)": "both conditions are `a && b`",
    r"'(?!\w+\. )(?:[^'\n\\][^'\n]+)?'|[“”„‘’]": 'a string has straight double quotes, `"`',
    r"[−–—]": "the minus sign is `-`",
    r"\.[0-9]": "a float starts with a digit, as in `0.5`",
    r"\belif\b.*?\bthen": "`elif` is written `else if`",
    r"^Format(\.\w+)?$": "`Printf` has `printf`, `sprintf` and `fprintf`, with `\\n` for `@.` and no boxes",
    r"^Scanf(\.\w+)?$": "take `read_line ()` apart with `String.split_on_char` and `int_of_string`",
}

# The parts of OCaml that stay out, each with what to write. The patterns apply as those of habits do.
_LEFT_OUT = {
    r"\bmodule\s+type\b|\bmodule\s+\w+\s*:|\bend\s*:\s*\w|\bsig\b|^\s*val\s.*?:": (
        "signatures",
        "leave it out: all that a `struct` defines is visible",
    ),
    r"\bmodule\s+\w+\s*(=\s*[\w.]+\s*)?\(|\b(open|include)\s+[\w.]+\s*\(|\bfunctor\b.*?->|\b[A-Z]\w*\.Make\b": (
        "functors",
        "pass functions as arguments; for a map or a set, use `Hashtbl` or a list of pairs",
    ),
    r"(?<![^\s(])[~?][a-z_(]": ("labelled arguments", "pass it by position, in an `option` or in a record"),
    r"(\[[\s|]*)?`\w|\[[<>]": ("polymorphic variants", "declare a type, as in `type t = A | B of int`"),
    r"(?s:^\s*class\s.*|\bobject\s+(\(|val|method|inherit).*)|(?<=[\w)])#[a-z]|^new$": (
        "objects",
        "use a record of functions",
    ),
    r"\blazy\b\s*[\w(]?|\bLazy\.\w+|\blazy_t\b": ("`lazy`", "write `fun () -> …`, and keep the result in a ref"),
}


class Unfinished(Error):
    """A syntax error that more text at the end could mend."""


def too_large_int(span: Span) -> Error:
    return Error("syntax", "this number is too large for an int", span, "a float ends in `.0`")


def refuse_undecoded(text: str, at: At) -> None:
    """Surrogates are what Python makes of bad bytes in arguments and on standard input."""
    if found := re.search("[\ud800-\udfff]", text):
        raise Error("syntax", "this is not UTF-8", at(*found.span()), "save or send the text as UTF-8")


def unclosed_brackets(words: Iterable[Token], at: At) -> list[Token]:
    """The openers that have no partner. Brackets that nest too deep are refused."""
    opened: list[Token] = []
    unclosed, awaited = [], Counter[str]()
    for word in words:
        if word.type in _CLOSERS:
            opened.append(word)
            awaited[_CLOSERS[word]] += 1
            if len(opened) > DEEPEST_BRACKET:
                message = f"brackets are nested more than {DEEPEST_BRACKET:,} deep here"
                raise Error("syntax", message, at(*_ends(word)), "name the inner parts with `let`")
        while awaited.get(word.type):
            opener = opened.pop()
            awaited[_CLOSERS[opener]] -= 1
            if _CLOSERS[opener] == word:
                break
            unclosed.append(opener)
    return sorted(unclosed + opened, key=_ends)


def left_out(text: str) -> tuple[str, str] | None:
    """The message and the hint, if `text` is a name from a part of OCaml that stays out."""
    rows = [row for pattern, row in _LEFT_OUT.items() if re.search(pattern, text)]
    return (f"Nablam has no {rows[0][0]}", rows[0][1]) if rows else None


def explain(token: Token, words: Sequence[Token], allowed: set[str], stack: Sequence[Any], text: str, at: At) -> Error:
    """The parser has stopped at `token`. `stack` holds the parts of the phrases that it has begun."""
    start = _ends(token)[0] if token else _ends(words[-1])[1] if words else 0
    count = bisect_right(words, start, key=lambda word: _ends(word)[0])
    before, near = words[max(0, count - 400) : count], words[max(0, count - 400) : count + 40]
    first = _ends(near[0])[0] if near else 0
    code = list(re.sub("[^\n]", " ", text[first : _ends(near[-1])[1] if near else 0]))
    for word in [word for word in near if word.type != "STRING"]:
        code[_ends(word)[0] - first : _ends(word)[1] - first] = word
    around = "".join(code)  # The text there, without its comments and strings.

    def stops_in(pattern: str) -> re.Match[str] | None:
        return next(
            (m for m in re.finditer(pattern, around, re.M) if m.start() <= start - first <= m.end() - bool(token)), None
        )

    for pattern, (what, hint) in _LEFT_OUT.items():
        if found := stops_in(pattern):
            place = first + found.end() - len(found[0].lstrip())
            return Error("syntax", f"Nablam has no {what}", at(place, place + len(found[0].split()[0])), hint)
    for pattern, hint in HABITS.items():
        if found := stops_in(pattern):
            habit = at(first + found.start(), first + found.end())
            return Error("syntax", f"`{found[0].split()[0][:40]}` has no meaning here", habit, hint)
    if token.type == "STRAY":
        return _stray(token, before, text, at)
    return _unexpected(token, start, words, allowed, stack, at)


def _ends(word: Token) -> tuple[int, int]:
    return word.start_pos or 0, word.end_pos or 0


def _stray(token: Token, before: Sequence[Token], text: str, at: At) -> Error:
    here = at(*_ends(token))
    if token in ("(*", "[@"):
        hint = "multiplication as a value is `( * )`" if text.startswith("(*)", token.start_pos) else ""
        return Unfinished("syntax", f"this {'comment' if token == '(*' else 'attribute'} is never closed", here, hint)
    if token[0] in '"{':
        long = [at(*_ends(word)) for word in before if "\n" in word]
        hint = f"the quote may be missing from the string at {long[0]}, which spans lines" if long else ""
        return Unfinished("syntax", "this string is never closed", here, hint)
    name = f"U+{ord(token):04X} {unicodedata.name(token, '')}".strip()
    shown = f"`{token}`" if "!" <= token <= "~" else f"the character {name}"
    return Error("syntax", f"{shown} has no meaning here", here)


def _unexpected(
    token: Token, start: int, words: Sequence[Token], allowed: set[str], stack: Sequence[Any], at: At
) -> Error:
    fault = Error if token else Unfinished
    here = at(start, start + len(token))
    found = "a string" if token.type == "STRING" else f"`{token[:40]}`" if token else "the end of the text"
    place = f"{found} on line {here.line}" if token else found
    for opener in [opener for opener in unclosed_brackets(words, at) if _ends(opener)[0] < start][-1:]:
        if not token or not allowed.isdisjoint({_CLOSERS[opener], "in"}):
            hint = f"a `{_CLOSERS[opener]}` must come before {place}"
            return fault("syntax", f"this `{opener.lstrip('.')}` is never closed", at(*_ends(opener)), hint)
    if "in" in allowed and ";;" not in allowed and (let := _waiting_let(stack)) is not None:
        hint = f"a `let` inside an expression is `let x = … in …`, and this one runs on to {place}"
        if at(let, let).column == 1 and [word for word in words if _ends(word)[0] < let][-1:] == [";"]:
            hint = "if it is a new definition, remove the `;` before it"
        return fault("syntax", "this `let` has no `in`", at(let, let + 3), hint)
    hint = ""
    if token in _CLOSERS.values() and allowed.isdisjoint(_CLOSERS.values()) and "$END" in allowed:
        return Error("syntax", f"this {found} closes nothing", here)
    if ";;" in allowed and (token == "in" or here.column == 1):
        hint = "after a definition, an expression needs `;;` or `let () =` before it"
    elif token == "else" and "then" not in allowed:
        hint = "several statements after `then` go in `begin … end`"
    elif token in ("if", "fun", "function", "match", "let", "try") and "POWER" in allowed:
        hint = f"as an argument, `{token} …` needs parentheses; as a statement, a `;` before it"
    elif token in (",", ":", "=") and not allowed.isdisjoint({"}", ":"}) and "{" in stack[-9:]:
        hint = "a record type is `{ x : float; y : float }`, and a value `{ x = 1.0; y = 2.0 }`"
    elif token in KEYWORDS and token.type != "NAME" and "_" in allowed:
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
    if "TYPE_VARIABLE" in allowed and "INT" not in allowed:
        phrases = ["a type"]
    elif "_" in allowed and not allowed.isdisjoint({"=", "->"}):
        phrases = ["a parameter"]
    phrases = phrases or [phrase for token, phrase in _LONE_TOKENS.items() if token in allowed]
    # Where `+` is allowed, `=` is one more operator.
    phrases += [f"`{word}`" for word in _CONNECTIVES if word in allowed and not (word == "=" and "PLUS" in allowed)]
    phrases += ["a definition"] * ("type" in allowed)
    *others, last = phrases or [f"`{word}`" for word in sorted(allowed)]
    return f"{', '.join(others)} or {last}" if others else last
