"""Time the interpreter and the passes, and rewrite their tables in docs/performance.md."""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import click
import page
from cases import CASES
from measure import Bench


def table(name: str, bench: Bench) -> str:
    return page.markdown(CASES[name](bench))


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--repeats", type=click.IntRange(1), default=3, help="How many runs to take the quickest of.")
@click.option("--python", default=sys.executable, help="The Python that runs the programs to compare with.")
def main(names: Sequence[str], repeats: int, python: str) -> None:
    for name in names or CASES:
        # A child's peak memory is never below its parent's, so each benchmark starts from a new, small process.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            figures = pool.submit(table, name, Bench(repeats, python)).result()
        click.echo(f"{name}\n\n{figures}\n")
        if repeats >= 3:  # As the page says of all its figures.
            page.rewrite("the interpreter", name, figures)


if __name__ == "__main__":
    main()
