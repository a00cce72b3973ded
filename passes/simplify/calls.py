"""Call sites: inlined code keeps, in its span, the calls that led to it. Errors and the explorer show them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile

from nablam.lang.diagnostics import Span

MOST_CALLS = 12  # Of a longer chain, the middle is dropped.


class Calls:
    """The calls that are being inlined, innermost first."""

    def __init__(self) -> None:
        self.chain: tuple[Span, ...] = ()

    @contextmanager
    def through(self, call: Span, shown: bool) -> Iterator[None]:
        """`call` has its own calls already."""
        outer, self.chain = self.chain, (Span(*call[:3]), *call.calls) if shown else call.calls
        yield
        self.chain = outer

    def of(self, span: Span) -> Span:
        if not self.chain:
            return span
        # Library code has the place of its call, with the calls that led there. None need be said twice.
        known = {place[:3] for place in (span, *span.calls)}
        calls = (*span.calls, *dropwhile(lambda call: call[:3] in known, self.chain))
        if len(calls) > MOST_CALLS:
            calls = calls[: MOST_CALLS // 2] + calls[-MOST_CALLS // 2 :]
        return Span(span.source, span.start, span.end, calls)
