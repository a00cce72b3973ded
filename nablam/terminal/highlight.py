"""Syntax colours for Nablam, as a pygments lexer."""

from typing import Any, ClassVar

from pygments import highlight
from pygments.formatters.terminal import TerminalFormatter
from pygments.lexer import Lexer, RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from nablam.lang.parse import lexer as words_of

KEYWORDS = tuple(sorted(words_of.KEYWORDS - {"true", "false", "_"}))
_PATH = r"(?:[A-Z][\w']*\.)*"
_NAME = _PATH + words_of.WORD
_END = r"(?![\w'])"


class NablamLexer(RegexLexer):
    """Every character gets a token, so half-typed text is fine."""

    name = "Nablam"
    aliases = ["nablam"]  # noqa: RUF012 - as pygments declares them
    filenames = ["*.nab"]  # noqa: RUF012

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (r"\(\*", Comment, "comment"),
            (r"\A#!.*", Comment),
            (r'(?s:"[^"\\]*(?:\\.[^"\\]*)*"?)', String),
            (words_of.CHAR, String.Char),
            (r"#use", Keyword),
            (rf"(?:(?<=\blet )|(?<=\band )|(?<=\brec ))(?!rec{_END}){_NAME}(?=\s+[\w(])", Name.Function),
            (words(KEYWORDS, suffix=_END), Keyword),
            (words(("true", "false"), suffix=_END), Keyword.Constant),
            (rf"{_PATH}[A-Z][\w']*(?![\w']|\.[^\W\d])", Name.Class),
            (_NAME, Name),
            (rf"'{_NAME}", Keyword.Type),
            (r"0[xXoObB][0-9a-fA-F_]+|[0-9][0-9_]*(?:\.[0-9_]*)?(?:[eE][-+]?[0-9]+)?", Number),
            (r"\[\||\|\]|[(){}\[\],;]", Punctuation),
            (r"[-+*/=<>@^|&!:.$%~?]", Operator),
            (r".", Text),
        ],
        "comment": [
            (r"\(\*", Comment, "#push"),
            (r"\*\)", Comment, "#pop"),
            (r"[^(*]+|[(*]", Comment),
        ],
    }


def highlighted(text: str, lexer: Lexer | None = None) -> str:
    """`text` with ANSI colours, and otherwise as it was."""
    return highlight(text, lexer or NablamLexer(stripnl=False, ensurenl=False), TerminalFormatter())
