"""The primitives that read and write outside the program."""

import sys
import time
from collections.abc import Callable
from functools import partial

from nablam.runtime import tables
from nablam.runtime.machine import Machine
from nablam.runtime.values import Value


def _write_error(text: str) -> None:
    sys.stdout.flush()  # The two streams keep their order.
    sys.stderr.write(text)


def _warn(message: str) -> None:
    _write_error(f"warning: {message}\n")


def functions(machine: Machine) -> dict[str, Callable[..., Value]]:
    def write(text: str) -> None:
        machine.write(text)

    return {
        "print_string": write,
        "print_endline": lambda text: write(text + "\n"),
        "read_csv": partial(tables.read_csv, warn=_warn),
        "_read_table": partial(tables.read_table, warn=_warn),
        "has_column": tables.has_column,
        "_write_table": tables.write_table,
        "prerr_string": _write_error,
        "Sys.time": lambda _: time.process_time(),
        "Sys.argv": lambda _: list(machine.arguments),
    }
