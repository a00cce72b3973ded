"""The smaller commands. What only one needs is imported there, so that `nablam eval` starts fast."""

from typing import Any

import click

from nablam.cli.endings import stop
from nablam.cli.options import (
    Job,
    checked_strategy,
    load,
    max_depth_option,
    pipeline_options,
    plugin_option,
    print_counts,
    pure_option,
    steps_option,
    warned,
)
from nablam.driver import Misuse
from nablam.driver.order import pipeline_with
from nablam.driver.plugins import Plugins
from nablam.lang.parse.sources import read_source
from nablam.lang.show.printer import show_name
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options
from nablam.runtime.machine import Machine
from nablam.terminal.report import report


@click.command()
@click.argument("file")
@plugin_option
def check(file: str, plugins: Plugins) -> None:
    """Print each top-level name of FILE with its type, or the errors of all its definitions."""
    from nablam.lang.infer.survey import survey

    found = survey(read_source(file))
    for error in found.errors[:-1]:
        report(error)
    if found.errors:
        raise found.errors[-1]
    for name, type_ in warned(found.typed).signatures():
        click.echo(f"{show_name(name)} : {type_}")


@click.command()
@click.option("--stdio", is_flag=True, hidden=True)  # Some editors pass it.
def lsp(stdio: bool) -> None:
    """Serve an editor by the Language Server Protocol, on standard input and output."""
    try:
        from nablam.lsp import serve
    except ImportError:
        raise Misuse("`lsp` needs pygls: install Nablam with its extra, as `nablam[lsp]`") from None
    serve()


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
@click.option("--ad", "own", multiple=True, metavar="FILE.nab", help="Measure this strategy too.")
@pure_option
@plugin_option
@max_depth_option
def compare(
    file: str, arguments: tuple[str, ...], own: tuple[str, ...], pure: bool, plugins: Plugins, max_depth: int
) -> None:
    """Measure FILE under each strategy for derivatives."""
    from nablam.cli.compare import COLUMNS, compare, table_line

    strategies = [name for name in dict.fromkeys([*STRATEGIES, *map(checked_strategy, own)]) if name != "auto"]
    settings = [Options(name, pure, native=False) for name in strategies]
    width = max(map(len, [COLUMNS[0], *strategies]))
    rows = compare(load(file), [file, *arguments], max_depth, settings, pipeline_with(plugins))
    click.echo(table_line(COLUMNS, width))
    differing = []
    for row in rows:
        click.echo(table_line(row.cells, width) + (f"  {row.remark}" if row.remark else ""))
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
@plugin_option
@max_depth_option
def repl(plugins: Plugins, max_depth: int) -> None:
    """Evaluate entries one at a time."""
    from nablam.repl import repl

    repl(Machine(arguments=["<repl>"], max_depth=max_depth), pipeline_with(plugins))


COMMANDS = [check, verify, compare, import_, repl, lsp]
