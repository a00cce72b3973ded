"""Running a program in a process of its own, checking what it prints, and taking its time and memory."""

import math
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
NABLAM = (sys.executable, "-m", "nablam")


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


class Bench(NamedTuple):
    """`python` is the interpreter that runs the programs to compare with."""

    repeats: int = 3
    python: str = sys.executable

    def nablam(self, file: str, *arguments: object, expect: Sequence[float]) -> Cost:
        return self.timed([*NABLAM, "run", HERE / file, *arguments], expect)

    def peer(self, file: str, *arguments: object, expect: Sequence[float]) -> Cost:
        return self.timed([self.python, HERE / file, *arguments], expect)

    def timed(self, command: Sequence[object], expect: Sequence[float]) -> Cost:
        """The quickest run of a program that prints its results, and last the processor time that they took."""
        costs = []
        for _ in range(self.repeats):
            printed, whole = execute(*command)
            *results, seconds = map(float, printed.split())
            agree = [math.isclose(got, want, rel_tol=1e-9) for got, want in zip(results, expect, strict=False)]
            if len(results) != len(expect) or not all(agree):
                sys.exit(f"{_show(command)} gives {results}, not {list(expect)}")
            costs.append(Cost(seconds, whole.mebibytes))
        return min(costs)


def execute(*command: object) -> tuple[str, Cost]:
    """What a command prints, with the processor time and the peak resident memory of its whole process."""
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{_show(command)} failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return printed, Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def _show(command: Sequence[object]) -> str:
    return " ".join(map(str, command))
