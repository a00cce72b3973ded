"""The user's calls that led to a runtime error. All the work is done once the run has failed.

A back end gives the calls that were pending. An inlined call is in the span of its code. A tail call has left no trace,
but it is known to have been made if every way from one pending call to the next goes through it.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from nablam.lang import core as c
from nablam.lang.core import Binding, Function, Program
from nablam.lang.diagnostics import NOWHERE, Error, Source, Span
from nablam.lang.graphs import reachable

FIRST, LAST = 8, 4  # How many of a long chain are shown, at each end.

Owner = Function | None  # None is `main`.


def add_calls(error: Error, program: Program, pending: Sequence[Binding]) -> Error:
    """`pending` is innermost first."""
    calls: list[tuple[Span, int]] = []
    # Library code and what the passes add have the place of the user's call, or of the name in it.
    places = groupby([(error.span, 1), *_Chain(program).places(error.span, pending)], lambda place: _head(place[0]))
    for position, (_, same) in enumerate(places):
        spans, counts = zip(*same, strict=True)
        if (position or max(counts) > 1) and not spans[0].source.builtin:
            calls.append((max(spans, key=lambda span: span.end), max(counts)))
    if len(calls) > FIRST + LAST + 1:
        calls[FIRST:-LAST] = [(NOWHERE, sum(times for _, times in calls[FIRST:-LAST]))]
    error.calls = calls
    return error


def _head(span: Span) -> tuple[Source, int]:
    """Where a call begins, inside any parentheses."""
    text = span.source.text[span.start : span.start + 80]
    return span.source, span.start + len(text) - len(text.lstrip("( "))


class _Chain:
    def __init__(self, program: Program) -> None:
        bodies: dict[Owner, c.Block] = dict([(None, program.main), *c.all_functions(program).items()])
        self.tail_calls = {owner: list(c.tail_calls(body)) for owner, body in bodies.items()}
        self.owners = {binding: owner for owner, body in bodies.items() for binding in _own_bindings(body)}
        self.found: dict[tuple[Owner, frozenset[Owner]], list[Binding]] = {}

    def places(self, failed: Span, pending: Sequence[Binding]) -> Iterator[tuple[Span, int]]:
        """Each call with how often it was made in a row."""
        yield from ((span, 1) for span in failed.calls)
        inner = (failed, *failed.calls)
        for _, same in groupby(self.calls(failed, pending), lambda made: made[0].span):
            call, times = max(same, key=itemgetter(1))
            owner = self.owners.get(call)
            # A pass's own way into a function has the place of that function.
            is_added = isinstance(call.operator, c.Call) and call.span[:3] == call.operator.function.span[:3]
            spans = (
                call.span.calls if is_added and not (owner and owner.from_library) else (call.span, *call.span.calls)
            )
            # The steps of a tape call each other, all at the place of the operation that they reverse.
            repeats = len(spans) > 1 and [span[:3] for span in spans] == [span[:3] for span in inner[-len(spans) :]]
            inner, spans = spans, () if repeats and times == 1 else spans
            yield from ((span, 1 if owner and owner.from_library else times) for span in spans)

    def calls(self, failed: Span, pending: Sequence[Binding]) -> Iterator[tuple[Binding, int]]:
        inner = {owner for binding, owner in self.owners.items() if binding.span == failed}
        for call, run in groupby(pending):
            if isinstance(call.operator, c.Call):
                yield from ((tail, 1) for tail in self.unavoidable(call.operator.function, inner))
            yield call, sum(1 for _ in run)
            inner = {self.owners[call]} if call in self.owners else set()
        yield from ((tail, 1) for tail in self.unavoidable(None, inner))

    def unavoidable(self, start: Owner, ends: Collection[Owner]) -> list[Binding]:
        """The tail calls on every way from a function to one of `ends`, innermost first."""
        key = start, frozenset(ends)
        if start not in ends and key not in self.found:
            came_by: dict[Owner, Binding] = {}
            for owner in self.reached(start):
                for callee, call in self.tail_calls.get(owner, ()):
                    came_by.setdefault(callee, call)
            way, at = [], next((end for end in ends if end in came_by), start)
            while at is not start:
                way.append(came_by[at])
                at = self.owners[came_by[at]]
            self.found[key] = [
                call for call in way[: FIRST + LAST] if self.reached(start, call).keys().isdisjoint(ends)
            ]
        return self.found.get(key, [])

    def reached(self, start: Owner, without: Binding | None = None) -> dict[Owner, None]:
        return reachable(
            [start], lambda owner: [f for f, call in self.tail_calls.get(owner, ()) if call is not without]
        )


def _own_bindings(body: c.Block) -> Iterator[Binding]:
    pending = [body]
    while pending:
        for binding in pending.pop().bindings:
            yield binding
            pending += () if isinstance(binding.operator, c.Define) else binding.blocks
