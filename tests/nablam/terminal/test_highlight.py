import re

from pygments.token import Comment, Error, Keyword, Name, Number, String
from support import ROOT

from nablam.lang.parse.lexer import operator_class
from nablam.terminal.highlight import KEYWORDS, NablamLexer, highlighted


def test_each_kind_of_token():
    tokens = list(NablamLexer().get_tokens('let f in\' = Some (Array.map 1e-3 "(* in") (* a (* b *) c *) then'))
    for pair in [(Keyword, "let"), (Name.Function, "f"), (Name, "in'"), (Name.Class, "Some"), (Name, "Array.map")]:
        assert pair in tokens
    for pair in [(Number, "1e-3"), (String, '"(* in"'), (Comment, " c "), (Keyword, "then")]:
        assert pair in tokens


def test_colour_changes_no_text():
    for text in [(ROOT / "lang/library/text.nab").read_text(encoding="utf-8"), '\n\nlet θ = "open\\', "(* open\n $"]:
        assert re.sub(r"\x1b\[[0-9;]*m", "", highlighted(text)) == text
        assert all(kind is not Error for kind, _ in NablamLexer().get_tokens(text))


def test_the_keywords_are_the_grammars():
    grammar = (ROOT / "lang/parse/grammar.lark").read_text(encoding="utf-8")
    assert {word for word in KEYWORDS if not operator_class(word)} | {"true", "false"} == set(
        re.findall(r'"([a-z]+)"', grammar)
    )
