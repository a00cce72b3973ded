"""The commands but `dump`. What only one needs is imported there, so that `nablam eval` starts fast."""

from typing import Any

import click

from nablam.cli.endings import stop
from nablam.cli.options import (
    Job,
    load,
    max_depth_option,
    pipeline_options,
    print_counts,
    pure_option,
    steps_option,
    warned,
)
from nablam.driver import Misuse
from nablam.driver.backends import run_on
from nablam.lang.diagnostics import Source
from nablam.lang.infer.typed import Typed, check_expression
from nablam.runtime.machine import Machine
from nablam.terminal.report import report


def _run(typed: Typed, arguments: list[str], job: Job) -> None:
    for last in job.steps(typed):
        for notice in last.warnings:
            report(notice)
    machine = Machine(arguments=arguments, max_depth=job.max_depth, counts=job.counts(), trap_nan=job.trap_nan)
    run_on(job.backend, last.program, machine)
    print_counts(machine.counts)


@click.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@pipeline_options
def run(file: str, arguments: tuple[str, ...], **options: Any) -> None:
    """Compile FILE and run it. `-` is standard input."""
    _run(load(file), [file, *arguments], Job(**options))


@click.command("eval", context_settings={"ignore_unknown_options": True})
@click.argument("expression")
@pipeline_options
def evaluate(expression: str, **options: Any) -> None:
    """Print the value of EXPRESSION."""
    _run(warned(check_expression(Source("<eval>", expression))), ["<eval>"], Job(**options))


@click.command()
@click.argument("file")
def check(file: str) -> None:
    """Print each top-level name of FILE with its type."""
    for name, type_ in load(file).signatures():
        click.echo(f"{name} : {type_}")


@click.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@steps_option
@pipeline_options
def verify(file: str, arguments: tuple[str, ...], steps: bool, **options: Any) -> None:
    """Check that every stage of FILE gives the same output."""
    from nablam.cli.verify import verify

    job = Job(**options)
    counts, stages = job.counts(), job.steps(load(file), steps)
    for name, fault in verify(stages, [file, *arguments], job.max_depth, job.backend, job.trap_nan, counts):
        if fault:
            stop(1, f"the stage `{name}` differs: {fault}")
        click.echo(f"{name}: ok")
    print_counts(counts)


@click.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@pure_option
@max_depth_option
def compare(file: str, arguments: tuple[str, ...], pure: bool, max_depth: int) -> None:
    """Measure FILE under each strategy for derivatives."""
    from nablam.cli.compare import COLUMNS, compare, table_line

    rows = compare(load(file), [file, *arguments], max_depth, pure)
    click.echo(table_line(COLUMNS))
    differing = []
    for row in rows:
        click.echo(table_line(row.cells) + (f"  {row.remark}" if row.remark else ""))
        differing += [row.cells[0]] if row.differs else []
    if differing:
        stop(1, f"the output under {' and '.join(differing)} differs from the reference")


@click.command("import")
@click.argument("model")
@click.option("--dim", type=(str, int), multiple=True, metavar="NAME SIZE", help="The size of a named dimension.")
def import_(model: str, dim: tuple[tuple[str, int], ...]) -> None:
    """Print the ONNX file MODEL as a Nablam function."""
    try:
        from nablam.frontends.onnx.model import read_model

        click.echo(read_model(model, dict(dim))[1], nl=False)
    except (ImportError, ValueError) as failure:
        raise Misuse(str(failure)) from None


@click.command()
@max_depth_option
def repl(max_depth: int) -> None:
    """Evaluate entries one at a time."""
    from nablam.repl import repl

    repl(Machine(arguments=["<repl>"], max_depth=max_depth))


COMMANDS = [run, evaluate, check, verify, compare, import_, repl]
