"""Time a value and its gradient, called from Python, beside JAX or PyTorch. With no argument, rewrite docs/numpy.md."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).resolve().parent.parent))

import click
import numpy as np
import page
from tasks import TASKS

ROUNDS = 30


def floats(result: Any) -> Any:
    return np.concatenate([*map(floats, result)]) if isinstance(result, tuple | list) else np.ravel(result)


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(name: str) -> list[str]:
    """The two take turns, so that they meet the same machine."""
    task = TASKS[name]
    ours, theirs = task.ready()
    got, wanted = floats(ours()), floats(theirs())
    for part in (slice(1), slice(1, None)):  # The value, and the gradient.
        if got.shape != wanted.shape or not abs(got - wanted)[part].max() < 1e-9 * abs(wanted[part]).max():
            sys.exit(f"{name}: the result is {got}, not {wanted}")
    own, peer = np.min([(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)], axis=0)
    times = f"{own * 1000:.1f}", f"{task.peer} {peer * 1000:.1f}"
    return [task.title, *times, f"{own / peer:.2f}", f"{task.target:.1f}"]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)), metavar="[TASK]...")
def main(names: Sequence[str]) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Before JAX starts its threads.
    headings = ["Value and gradient", "Nablam, ms", "Peer, ms", "Ratio", "Target"]
    figures = page.markdown([headings, *map(measure, names or TASKS)])
    figures += f"\n\nWith JAX {version('jax')} and PyTorch {version('torch')}, on {page.machine()}."
    click.echo(figures)
    if not names:
        manual = page.PAGE.with_name("numpy.md")
        manual.write_text(page.with_figures(manual.read_text(encoding="utf-8"), "numpy", figures), encoding="utf-8")


if __name__ == "__main__":
    main()
