"""What the parser's failures mean, in plain words."""

from lark import UnexpectedInput, UnexpectedToken

from nablam.lang.diagnostics import Error, Span


def explain(failure: UnexpectedInput, whole: Span, text: str) -> Error:
    """`text` is the part `whole` of the source, with its comments blanked."""

    def at(start: int, length: int) -> Span:
        return Span(whole.source, whole.start + start, whole.start + start + length)

    if not isinstance(failure, UnexpectedToken):
        start = failure.pos_in_stream or 0
        message = "this string is never closed" if text[start] == '"' else f"unexpected character {text[start]!r}"
        return Error("syntax", message, at(start, 1))
    if failure.token.type == "$END":
        return Error("syntax", "the program ends in the middle of something", at(len(text.rstrip()), 0))
    return Error("syntax", f"unexpected `{failure.token[:40]}`", at(failure.token.start_pos or 0, len(failure.token)))
