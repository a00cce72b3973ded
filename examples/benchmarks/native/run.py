"""Time native code beside C, JAX and PyTorch. A run with no argument rewrites docs/performance.md and its plot."""

import os
import platform
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import report
import systems
import tensors
from tasks import HERE, TASKS

from nablam.lang.diagnostics import Error, Source
from nablam.lang.infer.typed import check_source
from nablam.passes.ad import STRATEGIES
from nablam.runtime.native import CompilerUnavailable
from nablam.runtime.native.build import compiler

PAGE = HERE.parents[2] / "docs" / "performance.md"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--ad", type=click.Choice(STRATEGIES), default="auto", help="Nablam's strategy for derivatives.")
@click.option("--only-c", is_flag=True, help="Leave out JAX and PyTorch.")
@click.option("--only", type=click.Choice(["function", "derivative"]), help="Leave out the other half.")
@click.option("--source", is_flag=True, help="Only print the Nablam program of each task, with its arguments.")
def main(names: Sequence[str], ad: str, only_c: bool, only: str | None, source: bool) -> None:
    if source:
        for name in names or TASKS:
            text = TASKS[name].source(getattr(TASKS[name], only or "derivative") or "()")
            click.echo(f"(* arguments: time {' '.join(TASKS[name].arguments)} *)\n{text}")
        return
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Before any library starts its threads.
    check_source(Source("", ""))  # Loading the grammar is no part of a compile time.
    frameworks = {} if only_c else {"JAX": tensors.Jax(), "PyTorch": tensors.PyTorch()}
    plain, costs = systems.PlainC(), dict[str, report.Costs](function={}, derivative={})
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:  # Empty, so that every build is timed.
        for name in names or TASKS:
            for part in [part for part in costs if getattr(TASKS[name], part) and only in (None, part)]:
                costs[part][name] = found = measure(name, part, ad, plain, frameworks)
                shown = [f"{system} {report.figure(cost.seconds * 1000)} ms" for system, cost in found.items()]
                click.echo(f"{name}, {part}: {', '.join(shown)}", err=True)
    order = ["Nablam", "C", *frameworks]
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    versions = [compiler("--version").splitlines()[0], *[f"{name} {f.version}" for name, f in frameworks.items()]]
    figures = f"{report.tables(*costs.values(), order)}\n\nOn one core of {processor[0]}, with {', '.join(versions)}.\n"
    click.echo(figures)
    if not (names or only or only_c or ad != "auto"):
        before, rest = PAGE.read_text(encoding="utf-8").split("<!-- figures -->\n")
        PAGE.write_text(f"{before}<!-- figures -->\n{figures}{rest[rest.index('<!-- end -->') :]}", encoding="utf-8")
        report.plot(*costs.values(), order, PAGE.with_suffix(".svg"))


def measure(
    name: str, part: str, ad: str, plain: systems.PlainC, frameworks: dict[str, object]
) -> dict[str, systems.Cost]:
    work, system = plain.work(name, part), "Nablam"
    wanted = work().copy()
    try:
        found = {system: systems.nablam(name, part, wanted, ad), "C": systems.timed(work)}
        for system, framework in frameworks.items():
            if cost := systems.framework(framework, name, part, wanted):
                found[system] = cost
    except (systems.Wrong, Error) as failure:
        sys.exit(f"{name}, {part}, {system}: {failure}")
    return found


if __name__ == "__main__":
    try:
        main()
    except (CompilerUnavailable, ModuleNotFoundError) as missing:
        sys.exit(f"{missing}\nThis needs a C compiler, and `uv run --group benchmark`.")
