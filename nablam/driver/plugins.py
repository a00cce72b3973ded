"""A pipeline of one's own: passes from Python files, in an order from the command line."""

import re
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType

from nablam.driver import FaultyPass, Misuse, explain
from nablam.lang.core import Program
from nablam.lang.diagnostics import CompilerBug, Error
from nablam.lang.infer.typed import Typed
from nablam.lang.parse.sources import read_text
from nablam.lang.parse.syntax import Tree
from nablam.passes.pipeline import PIPELINE, REMOVED_BY, Options, Pass, Step, check_step, missing_pass, stages


def load(files: Sequence[str]) -> list[Pass]:
    """What the files list as `PASSES`."""
    passes: list[Pass] = []
    for file in files:
        listed = getattr(_execute(file), "PASSES", None)
        if not (isinstance(listed, list | tuple) and listed and all(isinstance(each, Pass) for each in listed)):
            raise Misuse(f'{file} must list its passes, as in PASSES = [Pass("name", lambda program, options: ...)]')
        for each in listed:
            if not (isinstance(each.name, str) and each.name.replace("-", "_").isidentifier()):
                raise Misuse(f"{file}: the name of a pass is one word, which {each.name!r} is not")
            if each.name in ("parse", "final", "c", *[other.name for other in (*PIPELINE, *passes)]):
                raise Misuse(f"{file}: there is a stage `{each.name}` already")
            if not {*each.needs, *each.absent} <= REMOVED_BY.keys():
                raise Misuse(f"{file}: `needs` and `absent` of `{each.name}` are tuples of {list(REMOVED_BY)}")
            passes.append(each)
    return passes


def _execute(file: str) -> ModuleType:
    """Importing would leave a `__pycache__` beside the file, and needs the suffix `.py`."""
    text, module = read_text(file), ModuleType(f"<plugin {file}>")
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        exec(compile(text, file, "exec"), module.__dict__)
    except Exception as failure:
        raise Misuse(f"cannot load {file}: {explain(failure, [file])}") from None
    return module


def own_stages(
    typed: Typed, options: Options, names: Sequence[str] | None, files: Sequence[str], inner: bool
) -> Iterator[Step]:
    """The passes named, or without names the usual ones and then those of the files. Each result is checked."""
    passes = load(files)
    if names is None:
        for step in stages(typed, options, steps=inner):
            yield step
    else:
        known = {each.name: each for each in (*PIPELINE, *passes)}
        for name in names:
            if name not in known:
                raise Misuse(f"there is no pass `{name}`; the passes are {', '.join(known)}")
        last = [name for name in ("oneref", "store") if options.pure and name not in names]
        passes = [known[name] for name in (*names, *last)]
        yield (step := Step("parse", typed))
    steps = stages(step.program, options, passes)
    next(steps)  # The program that it starts from.
    for each in passes:
        _check_order(each, step)
        step = _checked(each, steps, files)
        yield step


def _check_order(next_pass: Pass, step: Step) -> None:
    if missing := missing_pass(next_pass, step.program):
        raise Misuse(f"the pass `{missing}` is missing: `{next_pass.name}` cannot take what `{step.name}` leaves")
    if not isinstance(step.program, next_pass.takes):
        limit = "mono" if next_pass.takes is Typed else "anf"
        raise Misuse(f"the pass `{next_pass.name}` comes too late: it cannot follow `{limit}`")


def _checked(current: Pass, steps: Iterator[Step], files: Sequence[str]) -> Step:
    try:
        step = next(steps)
        due = (Program,) if current.takes is Program else (current.takes, Tree, Program)
        if not isinstance(step.program, due):
            raise CompilerBug(f"it gave a {type(step.program).__name__}, not a {due[0].__name__}")
        check_step(step)
    except (Error, MemoryError, BrokenPipeError):
        raise
    except CompilerBug as bug:
        invariant = re.sub(r"^after `[^`]*`: ", "", str(bug))
        raise FaultyPass(f"the pass `{current.name}` is faulty: {invariant}") from None
    except Exception as failure:
        raise FaultyPass(f"the pass `{current.name}` is faulty: {explain(failure, files)}") from None
    return step
