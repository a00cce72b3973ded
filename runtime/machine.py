"""The state of a running program: its world, its counters, and the calling of function values."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from mmap import ACCESS_COPY, mmap

from attrs import define, field

from nablam.lang.diagnostics import Error, Span
from nablam.runtime.host import Host
from nablam.runtime.reference.tagged import Call
from nablam.runtime.values import Capture, Closure, Code, Frame, Value

MAX_DEPTH = 2_000_000
LARGEST_ARRAY = 2**28
SHALLOW = 4096  # Calls that fit in the stack that a run starts with.
RESERVE = 2**25  # Bytes.


def _write(text: str) -> None:
    sys.stdout.write(text)


@define
class Machine:
    """With `counts`, the interpreter keeps `float_ops`, `refs` and `peak_depth` in it, and runs slower.

    It shows the calls of the functions that are called `trace`, or were made from the one that is.
    """

    write: Callable[[str], object] = _write
    arguments: Sequence[str] = ()
    max_depth: int = MAX_DEPTH
    counts: Counter[str] | None = None
    trap_nan: bool = False
    trace: str = ""
    host: Host = field(factory=Host, init=False)
    pending: list[Frame] = field(factory=lambda: [[]], init=False)
    due: str = field(default="", init=False)  # The answer type of the `reset` that a `shift` would find.
    traced_calls: int = field(default=0, init=False)  # Those that have not returned.
    derivative_calls: int = field(default=0, init=False)
    running: list[Call] = field(factory=list, init=False)  # The derivative calls that have not returned.
    reserve: mmap | None = field(default=None, init=False)  # Freed when memory ends, to leave room to say so.

    def too_deep(self, span: Span) -> Error:
        hint = "if it does end, raise the limit with `--max-depth`, or `:set max-depth` in the REPL"
        return Error("runtime", f"the recursion is more than {self.max_depth:,} calls deep", span, hint)

    def out_of_memory(self, span: Span) -> Error:
        self.reserve = None
        return Error("runtime", "the program is out of memory", span)

    def renew_reserve(self, span: Span) -> None:
        try:
            self.reserve = mmap(-1, RESERVE, access=ACCESS_COPY)
        except OSError:
            raise self.out_of_memory(span) from None

    def descend(self, depth: int, span: Span) -> None:
        """Allow a call from `depth`. CPython 3.11 crashes if its stack cannot grow, so this looks ahead."""
        if depth >= self.max_depth:
            raise self.too_deep(span)
        if depth % 256 == 255:
            self.renew_reserve(span)

    def finish(self, result: Value) -> Value:
        """Make the tail calls that `result` stands for, until there is a value."""
        pending = self.pending
        while type(result) is Code:
            result = result.body(pending[0])
        return result

    def enter(self, closure: Closure, arguments: Sequence[Value], depth: int) -> Value:
        """Apply a function value. The last call that this takes is returned as a tail call."""
        arguments, code = (*closure.arguments, *arguments), closure.code
        if len(arguments) < code.arity:
            return Closure(code, arguments, closure.rest)
        if len(arguments) == code.arity:
            self.pending[0] = [depth, *arguments, *closure.rest]
            return code
        later = arguments[code.arity :]
        try:
            function = self.finish(code.body([depth + 1, *arguments[: code.arity], *closure.rest]))
        except Capture as capture:
            capture.pieces.append((lambda frame, function: self.enter(function, later, frame[0]), [depth]))
            raise
        return self.enter(function, later, depth)

    def call(self, closure: Closure, arguments: Sequence[Value], depth: int) -> Value:
        """The result of a function that a primitive runs. No `shift` gets past this."""
        outer, self.due = self.due, ""
        try:
            return self.finish(self.enter(closure, arguments, depth + 1))
        finally:
            self.due = outer
