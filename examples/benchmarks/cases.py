"""The benchmarks. Each yields the rows of its table, headings first.

To add one, write its programs beside this file, list its function in `CASES`, and give it a section with a pair of
markers in docs/performance.md.
"""

import cmath
import math
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import first_order
from long_programs import CHAINS
from measure import HERE, NABLAM, Bench, Cost, execute

Table = Iterator[Sequence[str]]

UNCACHED = ("env", "NABLAM_NO_CACHE=1", *NABLAM)  # Or the quickest run would be one that skips the passes.
COUNTED_SIZES = {"det": 6, "gmm": 30, "llsq": 100, "lse": 1_000, "lstm": 10, "ode": 20}
TIMED_SIZES = {"det": 8, "gmm": 300, "llsq": 2_000, "lse": 50_000, "lstm": 150, "ode": 500}


def pytorch(bench: Bench) -> str:
    return "PyTorch " + execute(bench.python, "-c", "import torch; print(torch.__version__)")[0].strip()


def pendulum_gradient(steps: int) -> list[float]:
    """By the complex step, a finite difference that loses no digits."""

    def swing(angle: complex, gravity: complex) -> complex:
        speed = 0j
        for _ in range(steps):
            speed -= 0.001 * gravity * cmath.sin(angle)
            angle += 0.001 * speed
        return angle

    return [swing(1 + 1e-30j, 9.81).imag / 1e-30, swing(1, 9.81 + 1e-30j).imag / 1e-30]


def pendulum(bench: Bench, steps: int = 50_000) -> Table:
    gradient = pendulum_gradient(steps)
    ours = bench.nablam("pendulum.nab", steps, expect=gradient)
    theirs = bench.peer("pendulum.py", steps, expect=gradient)
    yield f"{steps:,} steps", "Nablam", pytorch(bench), "PyTorch / Nablam"
    time, memory = theirs.seconds / ours.seconds, theirs.mebibytes / ours.mebibytes
    yield "time", f"{ours.seconds:.2f} s", f"{theirs.seconds:.2f} s", f"{time:.1f}"
    yield "memory", f"{ours.mebibytes:.0f} MiB", f"{theirs.mebibytes:.0f} MiB", f"{memory:.1f}"


def fib(bench: Bench, n: int = 27) -> Table:
    binet = [round(((1 + 5**0.5) / 2) ** n / 5**0.5)]
    ours, theirs = bench.nablam("fib.nab", n, expect=binet).seconds, bench.peer("fib.py", n, expect=binet).seconds
    yield "", "Nablam", "CPython", "Nablam / CPython"
    yield f"`fib {n}`", f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.1f}"


def compiling(bench: Bench, names: Sequence[str] = ("gmm.nab", "lstm.nab")) -> Table:
    from nablam.cli.verify import same_line

    yield "Program", "Lines", "Lines of `final`", "With its dump", "Time"
    for name in names:
        path = HERE.parent / "gradbench" / name
        seconds = min(execute(*NABLAM, "dump", path, "--list")[1].seconds for _ in range(bench.repeats))
        source = path.read_text(encoding="utf-8")
        final, printing = min(execute(*NABLAM, "dump", path, "--after", "final") for _ in range(bench.repeats))
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(final, encoding="utf-8")
            printed = execute(*NABLAM, "run", Path(folder, name))[0].splitlines()
        wanted = re.findall(r"\(\* => (.*?) \*\)", source)
        if len(printed) != len(wanted) or not all(map(same_line, printed, wanted)):
            sys.exit(f"the last stage of {name} prints {printed}, not {wanted}")
        lines = [f"{len(text.splitlines()):,}" for text in (source, final)]
        yield f"`{name}`", *lines, f"{printing.seconds:.2f} s", f"{seconds:.2f} s"


def startup(bench: Bench) -> Table:
    """The two run in turn, so that both meet the same load."""
    commands = (*UNCACHED, "eval", "1 + 1"), (sys.executable, "-c", "import lark, attrs")
    ours, theirs = zip(*[[execute(*command) for command in commands] for _ in range(5 * bench.repeats)], strict=True)
    if {printed for printed, _ in ours} != {"2\n"}:
        sys.exit(f"1 + 1 gives {ours[0][0]!r}")
    nablam, python = (min(cost.seconds for _, cost in runs) for runs in (ours, theirs))
    yield "`nablam eval '1 + 1'`", "`python -c 'import lark, attrs'`", "Nablam / Python"
    yield f"{nablam:.3f} s", f"{python:.3f} s", f"{nablam / python:.2f}"


def growth(bench: Bench, lines: int = 400) -> Table:
    yield "Chain of", f"{lines:,} lines", f"{10 * lines:,} lines", "Time", "Memory"
    for name, chain in CHAINS.items():
        costs = []
        for n in (lines, 10 * lines):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "chain.nab").write_text(chain.text(n), encoding="utf-8")
                runs = [execute(*UNCACHED, "run", Path(folder, "chain.nab")) for _ in range(bench.repeats)]
            printed, cost = min(runs, key=lambda run: run[1])
            if not math.isclose(float(printed), chain.slope(n), rel_tol=1e-9):
                sys.exit(f"the chain of {n} {name} gives {printed}, not {chain.slope(n)}")
            costs.append(cost)
        ratios = [large / small for small, large in zip(*costs, strict=True)]
        yield name, *map(shown, costs), *[f"{ratio:.1f}" for ratio in ratios]


def cps(bench: Bench, sizes: Sequence[int] = (10_000, 30_000, 100_000)) -> Table:
    yield "Steps", "Time", "Memory", "A step", f"Against {sizes[0]:,} steps"
    each = []
    for steps in sizes:
        cost = bench.nablam("pendulum.nab", steps, "--ad", "cps", expect=pendulum_gradient(steps))
        each.append(cost.seconds / steps)
        ratio = each[-1] / each[0]
        figures = f"{cost.seconds:.2f} s", f"{cost.mebibytes:.0f} MiB", f"{each[-1] * 1e6:.1f} µs", f"{ratio:.2f}"
        yield f"{steps:,}", *figures


def pure(bench: Bench, size: int = 500) -> Table:
    yield "Program", "n", "With refs, 10 n", "`--pure`, n", "`--pure`, 10 n", "Growth"
    for file, options, n, answer in [
        ("pendulum.nab", ["--ad", "ref"], size, pendulum_gradient),
        ("running_sums.nab", [], 10 * size, lambda n: [n * (n - 1) / 2]),
    ]:
        direct = bench.nablam(file, 10 * n, *options, expect=answer(10 * n)).seconds
        small, large = (bench.nablam(file, k, *options, "--pure", expect=answer(k)).seconds for k in (n, 10 * n))
        times = [f"{seconds:.2f} s" for seconds in (direct, small, large)]
        yield f"`{' '.join([file, *options])}`", f"{n:,}", *times, f"{large / small:.1f}"


def strategies(bench: Bench, sizes: Mapping[str, int] = TIMED_SIZES) -> Table:
    yield "Task", "Size", "`--ad ref`", "`--ad pullback`", "`ref` / `pullback`"
    with tempfile.TemporaryDirectory() as folder:
        for name, n in sizes.items():
            path = Path(folder, f"{name}.nab")
            path.write_text(first_order.program(name), encoding="utf-8")
            *gradient, _ = map(float, execute(*NABLAM, "run", path, n, "gradient", "--until", "mono")[0].split())
            # In turn, so that a machine whose speed drifts treats both alike.
            once, turns = bench._replace(repeats=1), ("ref", "pullback") * bench.repeats
            seconds = [once.nablam(str(path), n, "gradient", "--ad", ad, expect=gradient).seconds for ad in turns]
            slow, fast = min(seconds[::2]), min(seconds[1::2])
            yield name, f"{n:,}", f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.1f}"


def operations(_: Bench, sizes: Mapping[str, int] = COUNTED_SIZES) -> Table:
    from nablam.cli.verify import outcome
    from nablam.driver import compile_until, room
    from nablam.lang.diagnostics import Source
    from nablam.lang.infer.typed import check_source
    from nablam.passes.pipeline import Options
    from nablam.runtime.machine import MAX_DEPTH

    yield "Task", "Size", "Function", "Gradient", "Gradient / function"
    for name, n in sizes.items():
        counts: dict[str, Counter[str]] = {mode: Counter() for mode in ("nothing", "value", "gradient")}
        with room():
            program = compile_until(check_source(Source(name, first_order.program(name))), Options()).program
            for mode in counts:
                if error := outcome(program, [name, str(n), mode], MAX_DEPTH, counts=counts[mode]).error:
                    sys.exit(str(error))
        value, gradient = (counts[mode]["float_ops"] - counts["nothing"]["float_ops"] for mode in ("value", "gradient"))
        yield name, f"{n:,}", f"{value:,}", f"{gradient:,}", f"{gradient / value:.2f}"


def by_cauchy(order: int) -> float:
    """The derivative that `taylor.nab` takes, as an integral round a circle that stays clear of the poles at ±i."""
    steps = [cmath.rect(0.9, 2 * math.pi * j / 512) for j in range(512)]
    total = sum(cmath.exp(cmath.sin(0.5 + h)) / (1 + (0.5 + h) ** 2) / h**order for h in steps)
    return math.factorial(order) * total.real / len(steps)


def taylor(bench: Bench, order: int = 10) -> Table:
    ours = bench.nablam("taylor.nab", order, expect=[by_cauchy(order)]).seconds
    theirs = bench.peer("taylor.py", order, expect=[by_cauchy(order)]).seconds
    yield "Order", "Nablam", pytorch(bench), "PyTorch / Nablam"
    yield f"{order}", f"{ours * 1e3:.2f} ms", f"{theirs:.2f} s", f"{theirs / ours:,.0f}"


def three_ways(bench: Bench, file: str, n: int, ad: str, f: Callable[[complex], complex]) -> list[Cost]:
    """The costs of the value of `f` at 0.5, of its gradient, and of that with checkpoints."""
    y = f(0.5 + 1e-30j)
    answers = {"value": y.real, "gradient": y.imag / 1e-30, "checkpoints": y.imag / 1e-30}
    return [bench.nablam(file, n, mode, "--ad", ad, expect=[answer]) for mode, answer in answers.items()]


def shown(cost: Cost) -> str:
    return f"{cost.mebibytes:.1f} MiB, {cost.seconds:.2f} s"


def checkpoints(bench: Bench, n: int = 400) -> Table:
    def run(rate: complex) -> complex:
        x = 1 + 0j
        for push in [rate * math.cos(i) for i in range(n)] * n:
            x += 1e-5 * cmath.sin(x + push) * push
        return x

    yield f"{n} by {n} steps", "Value", "Gradient", "With checkpoints", "Tape without / with"
    for ad in ("pullback", "ref"):
        value, *gradients = three_ways(bench, "blocks.nab", n, ad, run)
        whole, cut = (max(cost.mebibytes - value.mebibytes, 1) for cost in gradients)
        yield f"`{ad}`", *map(shown, [value, *gradients]), f"{whole / cut:.1f}"


def iteration(bench: Bench, steps: int = 500_000) -> Table:
    def run(rate: complex) -> complex:
        x = 1 + 0j
        for _ in range(steps):
            x += 1e-6 * rate * cmath.sin(x)
        return x

    costs = three_ways(bench, "long_iteration.nab", steps, "auto", run)
    ratio = costs[2].mebibytes / costs[0].mebibytes
    yield "Steps", "Value", "Gradient of `iterate`", "Of `checkpointed_iterate`", "Its memory / the value's"
    yield f"{steps:,}", *map(shown, costs), f"{ratio:.2f}"


CASES = {
    case.__name__: case
    for case in (
        pendulum,
        strategies,
        operations,
        taylor,
        checkpoints,
        iteration,
        fib,
        compiling,
        growth,
        cps,
        pure,
        startup,
    )
}
