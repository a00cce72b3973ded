"""From a source to a stage, and from a stage to its text."""

import gc
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from nablam.lang.core import Program
from nablam.lang.infer.typed import Typed
from nablam.lang.show.listing import show_program
from nablam.lang.show.naming import ACTIVE
from nablam.passes.pipeline import PIPELINE, Options, Pass, Step, stages

FINAL = "final"


class Misuse(Exception):
    """A request that cannot be met, through no fault of the program. The message is one line."""


class FaultyPass(Exception):
    """A pass raised an exception, or gave a program that breaks an invariant."""


def explain(failure: Exception, files: Sequence[str] = ()) -> str:
    """An exception on one line, with its last place in `files`, or else its last place of all."""
    if isinstance(failure, SyntaxError):
        return f"{failure.filename}:{failure.lineno}: SyntaxError: {failure.msg}"
    frames = traceback.extract_tb(failure.__traceback__)
    frame = ([frame for frame in frames if frame.filename in files] or frames)[-1]
    return f"{frame.filename}:{frame.lineno}: {type(failure).__name__}: {failure}"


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


def up_to(steps: Iterable[Step], until: str) -> Iterator[Step]:
    """The stages up to and including the one named."""
    names = []
    for step in steps:
        yield step
        if step.name == until:
            return
        names.append(step.name)
    if until != FINAL:
        advice = ". Add `--pure`" if until in ("oneref", "store") else ""
        raise Misuse(f"this program has no stage `{until}`; it has {', '.join(names)} and {FINAL}{advice}")


def steps_until(
    typed: Typed, options: Options, until: str = FINAL, pipeline: Sequence[Pass] = PIPELINE
) -> Iterator[Step]:
    return up_to(stages(typed, options, pipeline=pipeline), until)


def compile_until(typed: Typed, options: Options, until: str = FINAL, pipeline: Sequence[Pass] = PIPELINE) -> Step:
    *_, last = steps_until(typed, options, until, pipeline)
    return last


def notes(step: Step) -> tuple[str, ...]:
    """What the stage's pass has to say."""
    if not isinstance(step.program, Program):
        return ()
    legend = f"A name with {ACTIVE} holds a float that depends on the input of a derivative call."
    said = (*step.program.notes, *[f"{warning.span}: {warning.message}." for warning in step.warnings])
    return (*said, legend) if step.program.active else said


def heading(step: Step) -> str:
    """The stage's name and its notes. A file's name in those must not end the comment."""
    return "\n".join([f"(* ==== {step.name} ==== *)", *[f"(* {note.replace('*', '∗')} *)" for note in notes(step)]])


def is_flat(step: Step) -> bool:
    """Only the dump of `anf` shows every temporary."""
    return step.name == "anf"


def dump(step: Step) -> str:
    """A stage as a program, under a comment that names it."""
    return f"{heading(step)}\n\n{show_program(step.program, is_flat(step))}"
