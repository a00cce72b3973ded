"""Run the benchmarks, and rewrite their tables in docs/benchmarks.md. A missed target gives the exit status 1."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
from cases import CASES
from measure import HERE, Bench

PAGE = HERE.parent.parent / "docs" / "benchmarks.md"


def markdown(rows: Iterable[Sequence[str]]) -> str:
    headings, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *body])


def table(name: str, bench: Bench) -> str:
    return markdown(CASES[name](bench))


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def with_figures(page: str, name: str, figures: str) -> str:
    found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not found:
        sys.exit(f"{PAGE} needs the lines `<!-- {name} -->` and `<!-- end -->`")
    return f"{page[: found.start(1)]}{figures}\n{page[found.end(1) :]}"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--repeats", type=click.IntRange(1), default=3, help="How many runs to take the quickest of.")
@click.option("--python", default=sys.executable, help="The Python that runs the programs to compare with.")
def main(names: Sequence[str], repeats: int, python: str) -> None:
    missed = False
    for name in names or CASES:
        # A child's peak memory is never below its parent's, so each benchmark starts from a new, small process.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            figures = pool.submit(table, name, Bench(repeats, python)).result()
        figures += f"\n\nBest of {repeats} on {machine()}."
        click.echo(f"{name}\n\n{figures}\n")
        PAGE.write_text(with_figures(PAGE.read_text(encoding="utf-8"), name, figures), encoding="utf-8")
        missed |= "**missed**" in figures
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
