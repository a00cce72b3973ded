"""The primitives that read and write outside the program."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial

from nablam.lang.diagnostics import NOWHERE, Error, Fault
from nablam.runtime import tables
from nablam.runtime.machine import Machine
from nablam.runtime.values import Value


class Exited(Error):
    """The program has called `exit`. To a caller that has no process to end, that is an error like another."""

    def __init__(self, status: int) -> None:
        super().__init__("runtime", f"the program calls `exit {status}`", NOWHERE)
        self.status = status


def _exit(status: int) -> None:
    raise Exited(status)


def _write_error(text: str) -> None:
    sys.stdout.flush()  # The two streams keep their order.
    sys.stderr.write(text)


def _warn(message: str) -> None:
    _write_error(f"warning: {message}\n")


def _read_line(_: None) -> str:
    sys.stdout.flush()  # The user must see the question.
    try:
        return sys.stdin.readline()
    except (OSError, ValueError) as failure:
        raise Fault(f"cannot read standard input: {failure}") from None


def _attempt(path: str, action: Callable[[], object]) -> str:
    """What went wrong, in the words of OCaml's `Sys_error`, or nothing."""
    try:
        action()
    except UnicodeError:
        return f"{path}: the text is not UTF-8"
    except (OSError, ValueError) as failure:
        return f"{path}: {getattr(failure, 'strerror', failure)}"
    return ""


def _read_file(path: str) -> list[str]:
    def read() -> None:
        with open(path, encoding="utf-8-sig") as file:
            lines.extend(file)

    lines: list[str] = []
    return [_attempt(path, read), *lines]


def _write_file(path: str, text: str, appends: bool) -> str:
    def write() -> None:
        with open(path, "a" if appends else "w", encoding="utf-8", newline="") as file:
            file.write(text)

    return _attempt(path, write)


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
        "_flush": lambda _: sys.stdout.flush(),
        "_read_line": _read_line,
        "_read_file": _read_file,
        "_write_file": _write_file,
        "_remove_file": lambda path: _attempt(path, partial(os.remove, path)),
        "Sys.file_exists": os.path.exists,
        "_exit": _exit,
        "_entropy": lambda _: int.from_bytes(os.urandom(8), signed=True),
        "Sys.time": lambda _: time.process_time(),
        "Sys.argv": lambda _: list(machine.arguments),
    }
