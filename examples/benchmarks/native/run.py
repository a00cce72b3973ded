"""Time native code beside its peers. A run with no argument rewrites docs/performance.md and its plot."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import click
import overheads
import page
import report
import systems
import tensors
from tasks import MAIN, TASKS

from nablam.lang.diagnostics import Error
from nablam.passes.ad import STRATEGIES
from nablam.runtime.native import CompilerUnavailable
from nablam.runtime.native.build import compiler

OVERHEADS = {"starting": overheads.starting, "passing": overheads.passing}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*TASKS, *OVERHEADS]), metavar="[TASK]...")
@click.option("--ad", type=click.Choice(STRATEGIES), default="auto", help="Nablam's strategy for derivatives.")
@click.option("--only-c", is_flag=True, help="Leave out JAX, PyTorch and Enzyme.")
@click.option("--only", type=click.Choice(["function", "derivative"]), help="Leave out the other half.")
@click.option("--source", is_flag=True, help="Only print the Nablam program of each task, with its arguments.")
def main(names: Sequence[str], ad: str, only_c: bool, only: str | None, source: bool) -> None:
    if source:
        for task in [TASKS[name] for name in names or MAIN if name in TASKS]:
            text = task.source(getattr(task, only or "derivative") or "()")
            click.echo(
                task.file.read_text() if task.called else f"(* arguments: time {' '.join(task.arguments)} *)\n{text}"
            )
        return
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Before any library starts its threads.
    entrants: dict[str, Any] = {"Nablam": systems.Nablam(ad), "Nablam fast": systems.Nablam(ad, fast_math=True)}
    entrants |= {"C": systems.PlainC(), "C fast": systems.PlainC("-ffast-math", "-ffp-contract=fast")}
    if not (only_c or (names and OVERHEADS.keys() >= {*names})):
        entrants |= {"JAX": systems.Tensors(tensors.Jax()), "PyTorch": systems.Tensors(tensors.PyTorch())}
        entrants["Enzyme"] = systems.Enzyme()
    costs = dict[str, report.Costs](function={}, derivative={})
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:  # Empty, so that every build is timed.
        systems.Nablam(ad).compiled("", "print 0")  # What a machine builds only once is no part of a compile time.
        extras = {name: table() for name, table in OVERHEADS.items() if name in names or not names}
        for name in [name for name in names or TASKS if name in TASKS]:
            for part in costs if name in MAIN else ["derivative"]:
                if getattr(TASKS[name], part) and only in (None, part):
                    costs[part][name] = measure(name, part, entrants)
    versions = [f"{name} {entrant.version}" for name, entrant in entrants.items() if hasattr(entrant, "version")]
    figures = report.tables(*costs.values(), list(entrants))
    figures += f"\n\nWith {', '.join([compiler('--version').splitlines()[0], *versions])}."
    click.echo("\n\n".join([figures, *extras.values()]))
    if not (names or only or only_c or ad != "auto"):
        for name, table in {"native": figures, **extras}.items():
            page.rewrite("native code", name, table)
        report.plot(*costs.values(), list(entrants), page.PAGE.with_suffix(".svg"))


def measure(name: str, part: str, entrants: dict[str, Any]) -> dict[str, systems.Cost]:
    """Every result is held to that of plain C. The two peers that may differ from it are left out where they do."""
    wanted, found = entrants["C"].work(TASKS[name], part)().copy(), {}
    for system, entrant in entrants.items():
        if system == "Enzyme" and name not in MAIN:  # It takes long to compile, and must do so for each size.
            continue
        try:
            if cost := entrant(TASKS[name], part, wanted):
                found[system] = cost
        except (systems.Wrong, Error) as failure:
            if system not in ("C fast", "Enzyme"):
                sys.exit(f"{name}, {part}, {system}: {failure}")
            click.echo(f"{name}, {part}, {system}: {failure}", err=True)
    shown = [f"{system} {report.figure(cost.seconds * 1000)}" for system, cost in found.items()]
    click.echo(f"{name}, {part}, ms: {', '.join(shown)}", err=True)
    return found


if __name__ == "__main__":
    try:
        main()
    except (CompilerUnavailable, ModuleNotFoundError) as missing:
        sys.exit(f"{missing}\nThis needs a C compiler, and `uv run --group benchmark`.")
