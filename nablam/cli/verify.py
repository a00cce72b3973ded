"""The promise that every stage is a program: print it, read it back, run it, and compare."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nablam.driver import dump
from nablam.driver.backends import C, run_on
from nablam.lang.diagnostics import CompilerBug, Error, Source
from nablam.lang.infer.typed import check_source
from nablam.lang.show.listing import Stage
from nablam.passes.pipeline import Step, check_step
from nablam.runtime.machine import Machine
from nablam.runtime.world import Exited
from nablam.terminal.progress import working

_FLOAT = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
_BRACKETED = re.compile(r"\((-[\d.]+(?:e[-+]?\d+)?)\)")


class Outcome(NamedTuple):
    """What a run printed, and the error that stopped it."""

    output: str
    error: Error | None


def outcome(
    program: Stage, arguments: Sequence[str], max_depth: int, backend: str = "interp", **settings: Any
) -> Outcome:
    """`settings` are further fields of the `Machine`."""
    pieces: list[str] = []
    try:
        run_on(backend, program, Machine(pieces.append, arguments, max_depth, **settings))
    except Error as error:
        return Outcome("".join(pieces), None if isinstance(error, Exited) and not error.status else error)
    return Outcome("".join(pieces), None)


def same_line(one: str, other: str) -> bool:
    """Equal but for floats that agree to 1e-9. The sign of a zero, and so its brackets, do not count."""
    left, right = (_FLOAT.split(_BRACKETED.sub(r"\1", line)) for line in (one, other))
    floats = zip(map(float, left[1::2]), map(float, right[1::2]), strict=False)
    return left[::2] == right[::2] and all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) for a, b in floats)


def difference(got: Outcome, wanted: Outcome) -> str | None:
    lines, wanted_lines = got.output.splitlines(), wanted.output.splitlines()
    for number, (line, wanted_line) in enumerate(zip(lines, wanted_lines, strict=False), 1):
        if not same_line(line, wanted_line):
            return f"line {number} of the output is {line[:100]}, not {wanted_line[:100]}"
    ending, wanted_ending = (
        f"a {o.error.kind} error ({o.error.message})" if o.error else "no error" for o in (got, wanted)
    )
    if (got.error and got.error.kind) != (wanted.error and wanted.error.kind):
        return f"it ends with {ending}, not with {wanted_ending}"
    if len(lines) != len(wanted_lines):
        return f"it prints {len(lines)} lines, not {len(wanted_lines)}"
    return None


def verify(
    steps: Iterable[Step],
    arguments: Sequence[str],
    max_depth: int,
    backend: str = "interp",
    trap_nan: bool = False,
    counts: Counter[str] | None = None,
) -> Iterator[tuple[str, str | None]]:
    """Each stage's name with how it differs from the program as written, up to the first that does.

    `counts` holds the figures of the latest run.
    """

    def run(program: Stage, on: str = "interp") -> Outcome:
        if counts:
            counts.subtract(counts.copy())
        return outcome(program, arguments, max_depth, on, trap_nan=trap_nan, counts=counts)

    reference, last, remaining = None, None, iter(steps)
    while True:
        with working("rewriting"):
            step = next(remaining, None)
        if step is None:
            break
        with working(f"checking {step.name}"):
            reference = reference or run(step.program)
            fault = _fault(step, run, reference)
        yield step.name, fault
        if fault:
            return
        last = step if step.runs else last
    if backend == C and last and reference:
        with working(f"checking {C}"):
            fault = difference(run(last.program, C), reference)
        yield C, fault


def _fault(step: Step, run: Callable[[Stage], Outcome], reference: Outcome) -> str | None:
    try:
        check_step(step)
        text = dump(step)
        return difference(run(check_source(Source(f"<{step.name}>", text))), reference) if step.runs else None
    except CompilerBug as bug:
        return str(bug)
    except Error as error:
        return f"its text is no program: {error}"
