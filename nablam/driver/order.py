"""A pipeline with passes of one's own. Each is given only what it can take, and its result is checked."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

from attrs import evolve

from nablam.driver import FaultyPass, Misuse, explain
from nablam.driver.plugins import Plugins
from nablam.lang.core import Program
from nablam.lang.diagnostics import CompilerBug, Error
from nablam.lang.infer.typed import Typed
from nablam.lang.parse.syntax import Tree
from nablam.lang.show.listing import Stage
from nablam.passes.pipeline import PIPELINE, Options, Pass, Step, check_step, missing_pass


def pipeline_with(plugins: Plugins) -> list[Pass]:
    """The usual passes, with each plugin's where it asks to be, or else at the end."""
    if not plugins.passes:
        return PIPELINE
    order = [
        each
        for usual in PIPELINE
        for each in (
            *[own for own in plugins.passes if own.before == usual.name],
            usual,
            *[own for own in plugins.passes if own.after == usual.name],
        )
    ]
    return _guarded([*order, *[own for own in plugins.passes if not (own.before or own.after)]], plugins)


def passes_named(names: Sequence[str], plugins: Plugins, pure: bool) -> list[Pass]:
    known = {each.name: each for each in (*PIPELINE, *plugins.passes)}
    for name in names:
        if name not in known:
            raise Misuse(f"there is no pass `{name}`; the passes are {', '.join(known)}")
    last = [name for name in ("oneref", "store") if pure and name not in names]
    return _guarded([known[name] for name in (*names, *last)], plugins)


def _guarded(passes: Sequence[Pass], plugins: Plugins) -> list[Pass]:
    latest = "parse"

    def guard(current: Pass) -> Pass:
        def run(program: Stage, options: Options) -> Any:
            nonlocal latest
            _check_order(current, program, latest if not isinstance(program, Typed) else "parse")
            is_own = any(current is own for own in plugins.passes)
            result = _checked(current, program, options, plugins.files) if is_own else current.run(program, options)
            latest = latest if current.optional and result is program else current.name
            return result

        return evolve(current, run=run)

    return list(map(guard, passes))


def _check_order(next_pass: Pass, program: Stage, latest: str) -> None:
    if missing := missing_pass(next_pass, program):
        raise Misuse(f"the pass `{missing}` is missing: `{next_pass.name}` cannot take what `{latest}` leaves")
    if not isinstance(program, next_pass.takes):
        limit = "mono" if next_pass.takes is Typed else "anf"
        raise Misuse(f"the pass `{next_pass.name}` comes too late: it cannot follow `{limit}`")


def _checked(current: Pass, program: Stage, options: Options, files: Sequence[str]) -> Any:
    try:
        result: Any = current.run(program, options)
        steps = list(result) if isinstance(result, Iterator) else None
        made: Any = steps[-1][-1] if steps else result
        due = (Program,) if current.takes is Program else (current.takes, Tree, Program)
        if not isinstance(made, due):
            raise CompilerBug(f"it gave a {type(made).__name__}, not a {due[0].__name__}")
        check_step(Step(current.name, cast(Stage, made), current))
    except (Error, MemoryError, BrokenPipeError):
        raise
    except CompilerBug as bug:
        invariant = re.sub(r"^after `[^`]*`: ", "", str(bug))
        raise FaultyPass(f"the pass `{current.name}` is faulty: {invariant}") from None
    except Exception as failure:
        raise FaultyPass(f"the pass `{current.name}` is faulty: {explain(failure, files)}") from None
    return iter(steps) if steps else made
