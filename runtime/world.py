"""The primitives that read and write outside the program."""

import time
from collections.abc import Callable

from nablam.runtime import tables
from nablam.runtime.machine import Machine
from nablam.runtime.values import Value


def functions(machine: Machine) -> dict[str, Callable[..., Value]]:
    def write(text: str) -> None:
        machine.write(text)

    return {
        "print_string": write,
        "print_endline": lambda text: write(text + "\n"),
        "read_csv": tables.read_csv,
        "Sys.time": lambda _: time.process_time(),
        "Sys.argv": lambda _: list(machine.arguments),
    }
