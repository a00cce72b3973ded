"""The benchmarks. Each yields the rows of its table, headings first.

To add one, write its programs beside this file, list its function in `CASES`, and give it a section with a pair of
markers in docs/benchmarks.md.
"""

import cmath
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from measure import HERE, NABLAM, Bench, execute

Table = Iterator[Sequence[str]]


def at_most(figure: float, bound: float) -> str:
    return f"at most {bound:,g}: {'met' if figure <= bound else '**missed**'}"


def at_least(figure: float, bound: float) -> str:
    return f"at least {bound:,g}: {'met' if figure >= bound else '**missed**'}"


def pendulum_gradient(steps: int) -> list[float]:
    """By the complex step, a finite difference that loses no digits."""

    def swing(angle: complex, gravity: complex) -> complex:
        speed = 0j
        for _ in range(steps):
            speed -= 0.001 * gravity * cmath.sin(angle)
            angle += 0.001 * speed
        return angle

    return [swing(1 + 1e-30j, 9.81).imag / 1e-30, swing(1, 9.81 + 1e-30j).imag / 1e-30]


def pendulum(bench: Bench, steps: int = 100_000) -> Table:
    gradient = pendulum_gradient(steps)
    ours = bench.nablam("pendulum.nab", steps, expect=gradient)
    theirs = bench.peer("pendulum.py", steps, expect=gradient)
    version = execute(bench.python, "-c", "import torch; print(torch.__version__)")[0].strip()
    yield f"{steps:,} steps", "Nablam", f"PyTorch {version}", "PyTorch / Nablam", "Target"
    time, memory = theirs.seconds / ours.seconds, theirs.mebibytes / ours.mebibytes
    yield "time", f"{ours.seconds:.2f} s", f"{theirs.seconds:.2f} s", f"{time:.1f}", at_least(time, 4)
    yield "memory", f"{ours.mebibytes:.0f} MiB", f"{theirs.mebibytes:.0f} MiB", f"{memory:.1f}", at_least(memory, 1)


def fib(bench: Bench, n: int = 27) -> Table:
    binet = [round(((1 + 5**0.5) / 2) ** n / 5**0.5)]
    ours, theirs = bench.nablam("fib.nab", n, expect=binet).seconds, bench.peer("fib.py", n, expect=binet).seconds
    yield "", "Nablam", "CPython", "Nablam / CPython", "Target"
    yield f"`fib {n}`", f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.1f}", at_most(ours / theirs, 25)


def compiling(bench: Bench, names: Sequence[str] = ("gmm.nab", "lstm.nab")) -> Table:
    from nablam.verify import same_line

    yield "Program", "Lines", "Lines of `final`", "Time", "Target, in seconds"
    for name in names:
        path = HERE.parent / "gradbench" / name
        runs = [execute(*NABLAM, "dump", path, "--after", "final") for _ in range(bench.repeats)]
        source, final, seconds = path.read_text(encoding="utf-8"), runs[0][0], min(cost.seconds for _, cost in runs)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(final, encoding="utf-8")
            printed = execute(*NABLAM, "run", Path(folder, name))[0].splitlines()
        wanted = re.findall(r"\(\* => (.*?) \*\)", source)
        if len(printed) != len(wanted) or not all(map(same_line, printed, wanted)):
            sys.exit(f"the last stage of {name} prints {printed}, not {wanted}")
        lines = [f"{len(text.splitlines()):,}" for text in (source, final)]
        yield f"`{name}`", *lines, f"{seconds:.2f} s", at_most(seconds, 1)


def cps(bench: Bench, sizes: Sequence[int] = (20_000, 50_000, 100_000, 200_000)) -> Table:
    yield "Steps", "Time", "Memory", "A step", f"Against {sizes[0]:,} steps", "Target"
    each = []
    for steps in sizes:
        cost = bench.nablam("pendulum.nab", steps, "--ad", "cps", expect=pendulum_gradient(steps))
        each.append(cost.seconds / steps)
        growth = each[-1] / each[0]
        figures = f"{cost.seconds:.2f} s", f"{cost.mebibytes:.0f} MiB", f"{each[-1] * 1e6:.1f} µs", f"{growth:.2f}"
        yield f"{steps:,}", *figures, at_most(growth, 1.5) if len(each) > 1 else ""


def pure(bench: Bench, size: int = 1_000) -> Table:
    yield "Program", "n", "With refs, 10 n", "`--pure`, n", "`--pure`, 10 n", "Growth", "Target"
    for file, options, n, answer in [
        ("pendulum.nab", ["--ad", "ref"], size, pendulum_gradient),
        ("running_sums.nab", [], 10 * size, lambda n: [n * (n - 1) / 2]),
    ]:
        direct = bench.nablam(file, 10 * n, *options, expect=answer(10 * n)).seconds
        small, large = (bench.nablam(file, k, *options, "--pure", expect=answer(k)).seconds for k in (n, 10 * n))
        times = [f"{seconds:.2f} s" for seconds in (direct, small, large)]
        yield f"`{' '.join([file, *options])}`", f"{n:,}", *times, f"{large / small:.1f}", at_most(large / small, 15)


CASES = {case.__name__: case for case in (pendulum, fib, compiling, cps, pure)}
