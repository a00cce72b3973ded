"""`nablam run` and `nablam eval`."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import click
from attrs import evolve

from nablam.cli.options import Job, pipeline_options, print_counts
from nablam.driver import FINAL, Misuse
from nablam.driver.backends import C, prepared, run_prepared
from nablam.driver.cache import cached, used_files
from nablam.lang.core import Program, all_functions
from nablam.lang.diagnostics import Notice, Source
from nablam.lang.infer.typed import Typed, check_expression, check_source
from nablam.lang.parse.sources import read_source
from nablam.lang.parse.syntax import defined
from nablam.passes.pipeline import executable
from nablam.runtime.machine import Machine
from nablam.terminal.report import report

_trace_option = click.option(
    "--trace", default="", metavar="NAME", help="Print each call of this function, with its result."
)


def _run(source: Source, check: Callable[[Source], Typed], arguments: list[str], job: Job) -> None:
    if job.trace and job.backend == C:
        raise Misuse("--trace needs the interpreter; leave out `--backend c`")
    job = evolve(job, native=job.backend == C or job.until != FINAL)
    notices: list[Notice] = []

    def compiled() -> tuple[Any, list[Notice]]:
        typed = check(source)
        notices.extend(typed.warnings())
        for last in job.steps(typed):
            notices.extend(last.warnings)
        program = executable(last.program)
        if job.trace:
            _check_traced(job.trace, typed, program, last.name)
        return prepared(job.backend, program, job.stats, job.trap_nan), notices

    try:
        program, notices = cached((check.__name__, job.key(), used_files(source)), [source], compiled)
    finally:
        for notice in notices:
            report(notice)
    machine = Machine(
        arguments=arguments, max_depth=job.max_depth, counts=job.counts(), trap_nan=job.trap_nan, trace=job.trace
    )
    run_prepared(program, machine)
    print_counts(machine.counts)


def _check_traced(name: str, typed: Typed, program: Program, stage: str) -> None:
    names = sorted({word for function in all_functions(program) for word in (function.name, function.origin) if word})
    if name not in names:
        guess = "".join(f"; did you mean `{close}`?" for close in get_close_matches(name, names, 1))
        if any(variable.name == name for variable in defined(*typed.statements)):
            guess = f"; it must be called, and be defined with its parameters, as in `let {name} x = …`"
        raise Misuse(f"the stage `{stage}` has no function `{name}` to trace{guess}")


@click.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_trace_option
@pipeline_options
def run(file: str, arguments: tuple[str, ...], **options: Any) -> None:
    """Compile FILE and run it. `-` is standard input."""
    _run(read_source(file), check_source, [file, *arguments], Job(**options))


@click.command("eval", context_settings={"ignore_unknown_options": True})
@click.argument("expression")
@_trace_option
@pipeline_options
def evaluate(expression: str, **options: Any) -> None:
    """Print the value of EXPRESSION."""
    _run(Source("<eval>", expression), check_expression, ["<eval>"], Job(**options))
