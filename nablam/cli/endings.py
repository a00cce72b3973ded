"""How a command ends: each kind of failure has one message and one exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from nablam import driver
from nablam.driver import FaultyPass, Misuse
from nablam.lang.diagnostics import CompilerBug, Error
from nablam.lang.parse.sources import Unreadable
from nablam.runtime.world import Exited
from nablam.terminal.report import report


@contextmanager
def failures_reported() -> Iterator[None]:
    try:
        yield
    except Exited as end:
        sys.stdout.flush()
        sys.exit(end.status)
    except Error as error:
        stop(1, error)
    except FaultyPass as fault:
        stop(1, f"nablam: {fault}")
    except (Unreadable, Misuse, OSError) as failure:
        stop(2, f"nablam: {failure}")
    except click.ClickException as failure:
        failure.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        stop(130, "nablam: interrupted")
    except MemoryError:
        stop(1, "nablam: out of memory")
    except Exception as bug:
        reason = bug if isinstance(bug, CompilerBug) else driver.explain(bug)
        stop(1, f"nablam: a fault in the compiler, not in your program: {reason}")


def abandon_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.


def stop(status: int, message: str | Error) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        abandon_output()
    if isinstance(message, Error):
        report(message)
    else:
        click.echo(message, err=True)
    sys.exit(status)
