"""The pass explorer: one page that holds every stage, and asks the network for nothing.

The program reaches the page as JSON. The script sets it as text, except for the lines that pygments has escaped.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Any

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer

from nablam.dumps.c_stage import CView, lexer_for
from nablam.dumps.explorer.closures import closure_types
from nablam.dumps.explorer.places import Places, source_lines
from nablam.dumps.views import View
from nablam.lang.core import Program
from nablam.lang.diagnostics import Source, Span
from nablam.lang.show.listing import Section
from nablam.lang.types import show_type
from nablam.terminal.highlight import NablamLexer

_SCRIPTS = ("align.js", "elements.js", "pictures.js", "page.js")


def page(title: str, sources: Sequence[Source], views: Sequence[View]) -> str:
    places, lexer = Places(sources), NablamLexer(stripnl=False)
    texts: dict[str, int] = {}  # Most lines are the same in many stages, so a line has the number of its text.
    data = {
        "title": title,
        "sources": [{"name": source.name, "lines": _marked_up(source_lines(source), lexer)} for source in sources],
        "stages": [_stage(view, places, texts) for view in views],
        "texts": list(texts),
    }
    html, style, *scripts = (
        Path(__file__).with_name(name).read_text("utf-8") for name in ("page.html", "page.css", *_SCRIPTS)
    )
    # Without `<`, no text of the program can end the element that holds it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(html).substitute(style=style, script="\n".join(scripts), data=text)


def _marked_up(lines: Sequence[str], lexer: Lexer) -> list[str]:
    formatter = HtmlFormatter(nowrap=True)
    return highlight("\n".join(lines) + "\n", lexer, formatter).split("\n")[: len(lines)]


def _stage(view: View, places: Places, texts: dict[str, int]) -> dict[str, Any]:
    lexer = lexer_for(view)

    def rows(sections: Sequence[Section]) -> list[dict[str, Any]]:
        lines = view.lines_of(sections)
        built_in = {id(line) for part in sections if part.is_built_in for line in part.lines}
        marked = _marked_up([line.text for line in lines], lexer)
        return [
            {"html": texts.setdefault(html, len(texts)), "from": sources, "library": id(line) in built_in}
            for line, html, sources in zip(lines, marked, places.of_listing(lines), strict=True)
        ]

    return {
        "name": view.name,
        "about": view.about,
        "notes": view.notes,
        "language": lexer.name,
        "lines": rows(view.sections),
        "folded": None if view.baseline is view.sections else rows(view.baseline),
        # A set of several lambdas has more to tell than a set of one.
        "closures": sorted(_closures(view, places), key=lambda each: len(each["lambdas"]) == 1),
    }


def _closures(view: View, places: Places) -> Iterator[dict[str, Any]]:
    def node(label: str, span: Span) -> dict[str, Any]:
        lines, text = places.lines([span]), " ".join(span.source.text[span.start : span.end].split())
        return {"label": label, "excerpt": f"{span.line}: {text}"[:120] if lines else "", "from": lines}

    program = view.step.program
    if not isinstance(program, Program) or isinstance(view, CView):
        return
    names = {function: name for section in view.sections for function, name in section.functions.items()}
    for name, signature, lambdas, calls in closure_types(program):
        labels = [f"{each.name} of {' * '.join(show_type(f, 2) for f in each.fields)}" for each in lambdas]
        yield {
            "name": name,
            "signature": str(signature or ""),
            "lambdas": [
                node(label.removesuffix(" of "), each.origin) for label, each in zip(labels, lambdas, strict=True)
            ],
            "calls": [node(f"in {names[caller]}" if caller else "at the top level", span) for caller, span in calls],
        }
