"""From a source to a stage, and from a stage to its output."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nablam.lang.listing import Stage, show_program
from nablam.lang.typed import Typed
from nablam.passes.pipeline import Options, Step, executable, stages
from nablam.runtime.interpreter import run
from nablam.runtime.machine import Machine
from nablam.runtime.values import Value

FINAL = "final"


class NoSuchStage(Exception):
    pass


@contextmanager
def room() -> Iterator[None]:
    """Python as a compiler and interpreter need it: no limit on recursion, and few searches for cycles."""
    limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    sys.setrecursionlimit(2**30)
    gc.set_threshold(1_000_000, 10, 10)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.set_threshold(*thresholds)


def steps_until(typed: Typed, options: Options, until: str = FINAL) -> Iterator[Step]:
    """The stages up to and including the one named."""
    names = []
    for step in stages(typed, options):
        yield step
        if step.name == until:
            return
        names.append(step.name)
    if until != FINAL:
        raise NoSuchStage(f"this program has no stage `{until}`; it has {', '.join(names)} and {FINAL}")


def compile_until(typed: Typed, options: Options, until: str = FINAL) -> Step:
    *_, last = steps_until(typed, options, until)
    return last


def execute(program: Stage, machine: Machine) -> Value:
    return run(executable(program), machine)


def dump(step: Step) -> str:
    """A stage as a program, under a comment that names it. Only `anf` shows every temporary."""
    return f"(* ==== {step.name} ==== *)\n\n{show_program(step.program, flat=step.name == 'anf')}"
