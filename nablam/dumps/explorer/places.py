"""Which lines of the source each line of a stage came from."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from nablam.lang.diagnostics import Source, Span
from nablam.lang.show.layout import Line


def source_lines(source: Source) -> list[str]:
    return source.text.removesuffix("\n").split("\n")


class Places:
    """Numbers the lines of all the sources in one run, from 0."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.breaks: dict[Source, tuple[int, list[int]]] = {}
        first = 0
        for source in sources:
            self.breaks[source] = first, [found.end() for found in re.finditer("\n", source.text)]
            first += len(source_lines(source))

    def lines(self, spans: Sequence[Span]) -> list[int]:
        """The lines of the spans, and then of the calls through which their code was inlined."""
        found: dict[int, None] = {}
        for span in (*spans, *[call for own in spans for call in own.calls]):
            if span.source in self.breaks:
                first, breaks = self.breaks[span.source]
                found[first + bisect_right(breaks, span.start)] = None
        return list(found)

    def of_listing(self, lines: Sequence[Line]) -> list[list[int]]:
        """A line with no operation of its own, such as `done` or a result, goes with the line that it stands under."""
        found: list[list[int]] = []
        above: list[tuple[int, list[int]]] = []
        for line in lines:
            indent, own = len(line.text) - len(line.text.lstrip()), self.lines(line.spans)
            while above and (above[-1][0] > indent or not line.text):
                above.pop()
            found.append(own or (above[-1][1] if above else []))
            above.append((indent, found[-1]))
        return found
