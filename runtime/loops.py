"""The loops as nodes. Each can also be entered in the middle, by a continuation that was captured there."""

from collections.abc import Sequence
from operator import itemgetter

from nablam.lang.diagnostics import Span
from nablam.runtime.operations import checked_size
from nablam.runtime.values import Capture, Frame, Node, Value


def repeat(test: Node, body: Node) -> Node:
    def go_on(frame: Frame, passed: Value = None) -> None:
        """`passed` is what the test has given, or unit if the test is next."""
        try:
            while passed or (passed is None and test(frame)):
                passed = body(frame)
        except Capture as capture:
            capture.pieces.append((go_on, frame))
            raise

    return go_on


def count(index: int, first: int, last: int, step: int, body: Node) -> Node:
    def loop(frame: Frame, start: int) -> None:
        try:
            for turn in range(start, frame[last] + step, step):
                frame[index] = turn
                body(frame)
        except Capture as capture:
            capture.pieces.append((lambda frame, _: loop(frame, turn + step), frame))
            raise

    return lambda frame: loop(frame, frame[first])


def carry(index: int, first: int, last: int, step: int, initial: Sequence[int], body: Node) -> Node:
    """The states are in the slots after the index."""
    states = index + 1 if len(initial) == 1 else slice(index + 1, index + 1 + len(initial))
    packed = itemgetter(*initial)

    def loop(frame: Frame, start: int, carried: Value) -> Value:
        try:
            for turn in range(start, frame[last] + step, step):
                frame[index], frame[states] = turn, carried
                carried = body(frame)
        except Capture as capture:
            capture.pieces.append((lambda frame, carried: loop(frame, turn + step, carried), frame))
            raise
        return carried

    return lambda frame: loop(frame, frame[first], packed(frame))


def generate(index: int, size: int, body: Node, span: Span) -> Node:
    def fill(frame: Frame, items: list[Value]) -> Value:
        try:
            for turn in range(len(items), checked_size(frame[size], span)):
                frame[index] = turn
                items.append(body(frame))
        except Capture as capture:

            def go_on(frame: Frame, item: Value) -> Value:
                """Each resumption finishes an array of its own. The first can go on with the same list."""
                own = items if len(items) == turn else items[:turn]
                own.append(item)
                return fill(frame, own).copy()

            capture.pieces.append((go_on, frame))
            raise
        return items

    return lambda frame: fill(frame, [])
