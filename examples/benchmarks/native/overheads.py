"""What native code costs beside its work: starting a program, and passing arrays to it from Python."""

import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy
from measure import NABLAM, execute
from page import markdown
from report import figure
from systems import check
from tasks import HERE

import nablam

FIT = HERE.parent.parent / "applications" / "fit_ode.nab"
CALL = "import nablam, sys; print(nablam.load(sys.argv[1], backend='c').{})"
ROUNDS = 5


def _starts(folder: Path) -> Iterator[Sequence[str]]:
    """The two programs take turns, so that they meet the same machine."""
    (empty := folder / "empty.nab").write_text("let zero () = 0", encoding="utf-8")
    fit = "gauss_newton({'length': 1.2, 'friction': 0.1})"
    ways = {
        "`nablam run`": [(*NABLAM, "run", "--backend", "c", file) for file in (empty, FIT)],
        "a call from Python": [(sys.executable, "-c", CALL.format(f), at) for f, at in [("zero()", empty), (fit, FIT)]],
    }
    yield "s", "First run", "Second run", "An empty program", "Second / empty"
    for way, commands in ways.items():
        (_, _), (printed, first) = [execute(*command) for command in commands]
        runs = [[execute(*command) for command in commands] for _ in range(ROUNDS)]
        if {own[1][0] for own in runs} != {printed} or "friction" not in printed:
            sys.exit(f"{way} gives {printed}")
        idle, second = (min(own[k][1].seconds for own in runs) for k in (0, 1))
        yield way, *map(figure, (first.seconds, second, idle, second / idle))


def starting() -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("NABLAM_NO_CACHE", None)
        return markdown(_starts(Path(folder)))


def passing() -> str:
    def least(*works: Callable[[], object]) -> list[float]:
        rounds = [
            [timeit.timeit(work, timer=time.process_time, number=1) for work in works] for _ in range(10 * ROUNDS)
        ]
        return [*numpy.min(rounds, axis=0)]

    module = nablam.compile(
        """let last (v : float array) = v.(Array.length v - 1)
           let corner m = last m.(Array.length m - 1)
           let same x = x""",
        backend="c",
    )
    flat = numpy.ones(10**6)
    square = flat.reshape(1000, 1000)
    cases = {
        "a vector in": (lambda: module.last(flat), flat.copy, flat[:1]),
        "a matrix in": (lambda: module.corner(square), square.copy, flat[:1]),
        "a vector in and out": (lambda: module.same(flat), lambda: flat.copy().copy(), flat),
        "a matrix in and out": (lambda: module.same(square), lambda: square.copy().copy(), flat),
    }
    rows = [["A million floats, ms", "Nablam", "`a.copy()` each way", "Nablam / NumPy"]]
    for name, (work, copying, wanted) in cases.items():
        check(work(), wanted)
        ours, copy = least(work, copying)
        rows.append([name, *map(figure, (ours * 1000, copy * 1000, ours / copy))])
    return markdown(rows)
