"""One program under each strategy for derivatives, against the reference meaning."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nablam.cli.verify import Outcome, difference, outcome
from nablam.driver import compile_until
from nablam.lang.core import size
from nablam.lang.diagnostics import Error
from nablam.lang.infer.typed import Typed
from nablam.passes.pipeline import Options, Pass, executable
from nablam.terminal.progress import working

COLUMNS = ("strategy", "agrees", "code size", "float ops", "refs made", "peak depth", "compile (s)", "run (s)")


class Row(NamedTuple):
    """A strategy that cannot transform the program has no figures, and its `remark` says why."""

    cells: tuple[str, ...]
    remark: str | None = None
    differs: bool = False


def compare(
    typed: Typed, arguments: Sequence[str], max_depth: int, settings: Sequence[Options], pipeline: Sequence[Pass]
) -> Iterator[Row]:
    """An error that stops the program as written is raised, since figures for a part of a run would mislead."""
    with working("running the reference"):
        reference = outcome(typed, arguments, max_depth)
    if reference.error:
        raise reference.error

    def row(options: Options) -> Row:
        with working(f"measuring {options.ad}"):
            return _measure(typed, options, pipeline, reference, arguments, max_depth)

    return map(row, settings)


def _measure(
    typed: Typed,
    options: Options,
    pipeline: Sequence[Pass],
    reference: Outcome,
    arguments: Sequence[str],
    max_depth: int,
) -> Row:
    start = time.process_time()
    try:
        program = executable(compile_until(typed, options, pipeline=pipeline).program)
    except Error as error:
        return Row((options.ad, "-"), f"{error.span}: {error.message}")
    compiled = time.process_time()
    fault = difference(outcome(program, arguments, max_depth), reference)
    finished = time.process_time()
    counts: Counter[str] = Counter()
    outcome(program, arguments, max_depth, counts=counts)  # A second run, since counting takes time.
    figures = [size(*program.bodies), counts["float_ops"], counts["refs"], counts["peak_depth"]]
    seconds = [f"{compiled - start:.3f}", f"{finished - compiled:.3f}"]
    return Row((options.ad, "NO" if fault else "yes", *map(str, figures), *seconds), fault, bool(fault))


def table_line(cells: Sequence[str], first_width: int) -> str:
    """The widths are the headings', so that each row can be shown as soon as it is known."""
    padded = [cell.rjust(len(title) + 2) for cell, title in zip(cells[1:], COLUMNS[1:], strict=False)]
    return "".join([cells[0].ljust(first_width), *padded])
