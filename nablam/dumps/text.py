"""The stages for the terminal: each whole, or as what its pass changed."""

from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import pairwise

import click

from nablam.driver import Misuse
from nablam.dumps.c_stage import CView, lexer_for
from nablam.dumps.views import View
from nablam.lang.show.layout import text_of

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def whole(views: Iterable[View], colour: bool) -> Iterator[str]:
    for view in views:
        text = text_of(view.lines)
        if colour:
            from nablam.terminal.highlight import highlighted

            text = highlighted(text, lexer_for(view))
        yield _headed(view, text, colour)


def changes(views: Iterable[View], colour: bool) -> Iterator[str]:
    after = None
    for before, after in pairwise(views):
        if isinstance(after, CView):
            yield from whole([after], colour)
            continue
        old, new = [line.text for line in before.lines_of(before.baseline)], [line.text for line in after.lines]
        lines = list(unified_diff(old, new, before.name, after.name, lineterm="")) or ["(* no change *)"]
        if colour:
            lines = [click.style(line, fg=_COLOURS[line[0]]) if line[0] in _COLOURS else line for line in lines]
        yield _headed(after, "".join(f"{line}\n" for line in lines), colour)
    if after is None:
        raise Misuse("--diff needs a stage after `parse`, which is the first")


def _headed(view: View, text: str, colour: bool) -> str:
    return f"{click.style(view.heading, bold=True, reverse=True) if colour else view.heading}\n\n{text}"
