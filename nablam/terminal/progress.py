"""What a long command is busy with, for a person at a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def working(activity: str) -> Iterator[None]:
    """A spinner with the time so far on standard error, which leaves no trace."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    progress = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    progress.add_task(activity)
    with progress:
        yield
