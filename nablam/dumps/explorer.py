"""The pass explorer: one page that holds every stage, and asks the network for nothing.

The program reaches the page as JSON. The script sets it as text, except for the lines that pygments has escaped.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from string import Template
from typing import Any

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer

from nablam.dumps.c_stage import lexer_for
from nablam.dumps.closures import closure_types
from nablam.dumps.views import View
from nablam.lang.core import Program
from nablam.lang.diagnostics import Source, Span
from nablam.lang.show.layout import Line
from nablam.lang.types import show_type
from nablam.terminal.highlight import NablamLexer


def page(title: str, sources: Sequence[Source], views: Sequence[View]) -> str:
    places, lexer = _Places(sources), NablamLexer(stripnl=False)
    data = {
        "title": title,
        "sources": [{"name": source.name, "lines": _marked_up(_lines(source), lexer)} for source in sources],
        "stages": [_stage(view, places) for view in views],
        "closures": [each for pair in pairwise(views) for each in _closures(*pair, places)],
    }
    html, style, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".html", ".css", ".js"))
    # Without `<`, no text of the program can end the element that holds it.
    return Template(html).substitute(style=style, script=script, data=json.dumps(data).replace("<", "\\u003c"))


def _lines(source: Source) -> list[str]:
    return source.text.removesuffix("\n").split("\n")


class _Places:
    """Numbers the lines of all the sources in one run, from 0."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.breaks: dict[Source, tuple[int, list[int]]] = {}
        first = 0
        for source in sources:
            self.breaks[source] = first, [found.end() for found in re.finditer("\n", source.text)]
            first += len(_lines(source))

    def line(self, span: Span) -> int | None:
        if span.source not in self.breaks:
            return None
        first, breaks = self.breaks[span.source]
        return first + bisect_right(breaks, span.start)

    def node(self, label: str, span: Span) -> dict[str, Any]:
        line = self.line(span)
        excerpt = "" if line is None else f"{span.line}: {' '.join(span.source.text[span.start : span.end].split())}"
        return {"label": label, "excerpt": excerpt[:120], "line": line}


def _marked_up(lines: Sequence[str], lexer: Lexer) -> list[str]:
    formatter = HtmlFormatter(nowrap=True)
    return highlight("\n".join(lines) + "\n", lexer, formatter).split("\n")[: len(lines)]


def _stage(view: View, places: _Places) -> dict[str, Any]:
    def rows(lines: Sequence[Line]) -> list[dict[str, Any]]:
        return [
            {"html": html, "from": [n for n in dict.fromkeys(map(places.line, line.spans)) if n is not None]}
            for line, html in zip(lines, _marked_up([line.text for line in lines], lexer_for(view)), strict=True)
        ]

    folded = None if view.baseline is view.lines else rows(view.baseline)
    return {"name": view.name, "notes": view.notes, "lines": rows(view.lines), "folded": folded}


def _closures(before: View, after: View, places: _Places) -> Iterator[dict[str, Any]]:
    _, program, made_by = after.step
    if not (made_by and made_by.name == "defun") or after.step is before.step:
        return
    assert isinstance(before.step.program, Program) and isinstance(program, Program)
    for name, signature, lambdas, calls in closure_types(before.step.program, program):
        labels = [f"{each.name} of {' * '.join(show_type(f, 2) for f in each.fields)}" for each in lambdas]
        yield {
            "stage": after.name,
            "name": name,
            "signature": str(signature or "never called"),
            "lambdas": [
                places.node(label.removesuffix(" of "), each.origin)
                for label, each in zip(labels, lambdas, strict=True)
            ],
            "calls": [places.node(f"in {caller}", span) for caller, span in calls],
        }
