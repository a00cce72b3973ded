"""What the tests share: ways to compile and run text, and the programs whose comments give their output."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from nablam import driver
from nablam.cli.verify import Outcome, outcome, same_line
from nablam.lang.diagnostics import Error, Source
from nablam.lang.infer.typed import check_source
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options, check_step
from nablam.runtime.machine import MAX_DEPTH

ROOT = Path(__file__).parent.parent
REVERSE_MODES = [name for name in STRATEGIES if name != "auto"]


def typed(text, name="test.nab"):
    return check_source(Source(name, text))


def steps(text, until="final", **options):
    """The stages of a program, each of which has passed the checker."""
    found = list(driver.steps_until(typed(text), Options(**options), until))
    for step in found:
        check_step(step)
    return found


def stage(text, name="final", **options):
    return steps(text, name, **options)[-1].program


def dump(text, name="final", **options):
    return driver.dump(steps(text, name, **options)[-1])


def run(text, until="final", max_depth=MAX_DEPTH, trap_nan=False, **options):
    """What the program prints, and the error that stops it."""
    try:
        return outcome(stage(text, until, trap_nan=trap_nan, **options), ["test.nab"], max_depth, trap_nan=trap_nan)
    except Error as error:
        return Outcome("", error)


def output(text, until="final", **options):
    printed, error = run(text, until, **options)
    assert error is None, error
    return printed.strip()


def failure(text, until="final", **options):
    error = run(text, until, **options).error
    assert error is not None
    return error


def counted(program, *arguments):
    """What a stage prints, and the figures of `--stats`."""
    counts = Counter()
    printed, error = outcome(program, ["test.nab", *map(str, arguments)], MAX_DEPTH, counts=counts)
    assert error is None, error
    return printed.strip(), counts


def nablam(*words, stdin=None, cwd=ROOT):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "nablam", *map(str, words)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", cwd=cwd, check=False)


def holds(text, result, located=True):
    """Assert that a result is what the comments `(* => line *)` and `(* error: kind *)` in `text` say."""
    if expected := re.search(r"\(\* error: (\w+) \*\)", text):
        assert result.error is not None
        assert result.error.kind == expected[1], result.error
        assert not located or result.error.span.line == text.count("\n", 0, expected.start()) + 1, result.error
        assert not located or not result.error.span.source.builtin
    else:
        assert result.error is None, result.error
    lines, wanted = result.output.splitlines(), re.findall(r"\(\* => (.*?) \*\)", text)
    assert [want if same_line(got, want) else got for got, want in zip(lines, wanted, strict=False)] == wanted
    assert len(lines) == len(wanted)
