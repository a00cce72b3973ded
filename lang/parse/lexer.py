"""From text to tokens. The type of a keyword or a fixed sign is its text."""

import re
from collections.abc import Container, Iterator

from lark import Token

# A program that binds one of these as a name is read with all of them as names.
SOFT_KEYWORDS = frozenset(
    {"asr", "exception", "include", "land", "lor", "lsl", "lsr", "lxor", "module", "mutable", "open", "struct", "try"}
)
KEYWORDS = SOFT_KEYWORDS | {
    *("and", "as", "assert", "begin", "do", "done", "downto", "else", "end", "false", "for", "fun", "function"),
    *("if", "in", "let", "match", "mod", "of", "rec", "then", "to", "true", "type", "when", "while", "with", "_"),
}

WORD = r"[^\W\d][\w'\u0300-\u036f]*"
CHAR = r"'(?:[^\\'\n]|\\(?:[0-9]{3}|x[0-9a-fA-F]{2}|u\{[0-9a-fA-F]+\}|.))'"
_SIGNS = r"[-!$%&*+./:<=>?@^|~]"
_TOKEN = re.compile(
    rf"""(?:\s|\A\#![^\n]*)*(?:
      (?P<BINDER>(?:let|and)[$&*+/<=>@^|]{_SIGNS}*)
    | (?P<word>{WORD})
    | (?P<comment>\(\*|\[@)
    | (?P<STRING>"[^"\\]*(?:\\.[^"\\]*)*"|\{{(?P<mark>[a-z_]*)\|.*?\|(?P=mark)\}})
    | (?P<unclosed>"|\{{[a-z_]*\|)
    | (?P<sign>\[\||\|\]|;;|::|:=|\.[.(\[]|\#use|[][(){{}},;:]|\.(?![0-9]))
    | (?P<operator>[-!$%&*+/<=>@^|]{_SIGNS}{{0,39}}|[~?]{_SIGNS}{{1,39}})
    | (?P<FLOAT>[0-9][0-9_]*(?:\.[0-9_]*(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+))
    | (?P<INT>0[xX][0-9a-fA-F][0-9a-fA-F_]*|0[oO][0-7][0-7_]*|0[bB][01][01_]*|[0-9][0-9_]*)
    | (?P<CHAR>{CHAR})
    | (?P<TYPE_VARIABLE>'{WORD})
    | (?P<STRAY>\S)
    | \Z)""",
    re.VERBOSE | re.DOTALL,
)
_DOTTED = re.compile(rf"\.{WORD}")
_NESTED = {"(*": re.compile(r"(\(\*)|\*\)"), "[@": re.compile(r"(\[)|\]")}  # An attribute counts as a comment.
_GLUED = re.compile(r"(\*\*|[-+*/]\.|<[-=>]|>=|->|\|[|>]|&&|@@|[-+*/=<>|@^!])(?:-\.?|[!|])*")

_FIXED = {"=", "<", "*", "|", "->", "<-", "&&", "||", "&"}
_BY_NAME = dict.fromkeys(["mod", "land", "lor", "lxor"], "TIMES") | dict.fromkeys(["lsl", "lsr", "asr"], "POWER")
_BY_NAME |= {"-": "MINUS", "-.": "MINUS", "!=": "COMPARE"}
_BY_START = {"=<>|&$": "COMPARE", "@^": "CONCATENATE", "+-": "PLUS", "*/%": "TIMES", "!~?": "PREFIX"}


def operator_class(name: str) -> str | None:
    """As in OCaml, an operator's first sign decides its precedence."""
    if name.startswith("**"):
        return "POWER"
    return _BY_NAME.get(name) or next((kind for starts, kind in _BY_START.items() if name[:1] in starts), None)


def is_soft(name: str) -> bool:
    """Whether `name` is one only where a program binds it: `open`, `p.x`."""
    return name in SOFT_KEYWORDS or ("." in name and not name[0].isupper() and not operator_class(name))


def tokens(text: str, names: Container[str] = (), plain: bool = False) -> Iterator[Token]:
    """The soft words among `names` are names, and with `plain` they all are. What starts no token is a `STRAY`."""
    position, enclosed = 0, None
    while (found := _TOKEN.match(text, position)) and (kind := found.lastgroup):
        start, position = found.span(kind)
        word = found[kind]
        if kind == "comment":
            if end := _closing(_NESTED[word], text, position):
                position = end
                continue
            kind, position = "STRAY", len(text)
        elif kind == "unclosed":
            kind, position = "STRAY", len(text)
        elif kind == "word":
            kind, word = _word(word, text, position, names, plain)
        elif kind == "operator":
            if (glued := _GLUED.fullmatch(word)) and glued[1] != word and word not in names:
                enclosed = enclosed or {"", *re.findall(rf"\(\s*({_SIGNS}+)\s*\)", text)}
                word = word if word in enclosed else glued[1]  # `x*-1` is `x * -1`, unless there is a `( *- )`.
            kind = word if word in _FIXED else operator_class(word)
        elif kind == "sign":
            kind = word
        elif kind == "BINDER":
            kind = f"{word[:3].upper()}_OPERATOR"
        elif kind == "CHAR" and plain:
            kind = "TYPE_VARIABLE"
        assert kind
        yield Token(kind, word, start, end_pos=start + len(word))
        position = position if kind == "STRAY" else start + len(word)


def _word(word: str, text: str, end: int, names: Container[str], plain: bool) -> tuple[str, str]:
    """A name or a constructor takes in the modules before it: `Vec.Show.text`."""
    start, last = end - len(word), word
    while last[0].isupper() and (more := _DOTTED.match(text, end)):
        last, end = more[0][1:], more.end()
    if last is not word:
        word = text[start:end]
        return "CONSTRUCTOR" if last[0].isupper() and not (plain or word in names) else "NAME", word
    if (more := _DOTTED.match(text, end)) and (plain or word + more[0] in names):
        return "NAME", word + more[0]
    if word in KEYWORDS and not (word in SOFT_KEYWORDS and (plain or word in names)):
        return _BY_NAME.get(word, word), word
    return "CONSTRUCTOR" if word[0].isupper() else "NAME", word


def _closing(brackets: re.Pattern[str], text: str, start: int) -> int | None:
    """Where a comment ends. Comments nest, which no regular expression can follow."""
    depth = 1
    for bracket in brackets.finditer(text, start):
        if not (depth := depth + (1 if bracket[1] else -1)):
            return bracket.end()
    return None
