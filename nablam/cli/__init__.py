"""The command line. What only one command needs is imported there, so that `nablam eval` starts fast."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import click

from nablam import driver
from nablam.driver import FaultyPass, Misuse
from nablam.driver.backends import BACKENDS, C, run_on
from nablam.lang.diagnostics import CompilerBug, Error, Source
from nablam.lang.infer.typed import Typed, check_expression, check_source
from nablam.lang.parse.sources import Unreadable, read_source
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options, Step, stages
from nablam.runtime.machine import MAX_DEPTH, Machine
from nablam.terminal.report import in_colour, report

Command = Callable[..., None]


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`nablam` alone is the REPL, and `nablam FILE` is short for `nablam run FILE`."""
        if args and args[0] not in (*self.commands, "-h", "--help", "--version"):
            if args[0].isalpha() and not os.path.exists(args[0]):
                guess = "".join(f"; did you mean `{name}`?" for name in get_close_matches(args[0], self.commands, 1))
                raise Misuse(f"`{args[0]}` is neither a command nor a file{guess or '; see `nablam --help`'}")
            args = ["run", *args]
        return super().parse_args(ctx, args or ["repl"])

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader has all that it wants. Left to click, this would be a failure.
            _abandon_output()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nablam")
def nablam() -> None:
    """A small differentiable functional language. `nablam FILE` runs a file, and `nablam` alone starts the REPL."""


_pure = click.option("--pure", is_flag=True, help="End with the passes oneref and store, which remove every ref.")
_max_depth = click.option(
    "--max-depth", type=click.IntRange(1), default=MAX_DEPTH, metavar="N", help="The recursion limit."
)


def _pipeline_options(command: Command) -> Command:
    for option in [
        _max_depth,
        click.option("--stats", is_flag=True, help="Print counts, such as of float operations, on standard error."),
        click.option("--trap-nan", is_flag=True, help="Stop at the first operation that makes a nan."),
        click.option("--backend", type=click.Choice(BACKENDS), default="interp", help="What runs the last stage."),
        click.option("--plugin", multiple=True, metavar="FILE.py", help="Add the passes that this file lists."),
        click.option("--passes", metavar="A,B,C", help="Run these passes in place of the usual ones."),
        click.option("--until", default=driver.FINAL, metavar="STAGE", help="Stop rewriting after this stage."),
        _pure,
        click.option("--ad", type=click.Choice(STRATEGIES), default="auto", help="The strategy for derivatives."),
    ]:
        command = option(command)
    return command


class _Job(NamedTuple):
    """The values of `_pipeline_options`."""

    ad: str
    pure: bool
    until: str
    passes: str | None
    plugin: tuple[str, ...]
    backend: str
    trap_nan: bool
    stats: bool
    max_depth: int

    def steps(self, typed: Typed) -> Iterator[Step]:
        options = Options(self.ad, self.pure, self.trap_nan)
        until = driver.FINAL if self.until == self.backend == C else self.until
        if self.passes is None and not self.plugin:
            return driver.up_to(stages(typed, options), until)
        from nablam.driver.plugins import own_stages

        names = None if self.passes is None else self.passes.replace(",", " ").split()
        return driver.up_to(own_stages(typed, options, names, self.plugin), until)

    def counts(self) -> Counter[str] | None:
        return Counter(float_ops=0, refs=0, peak_depth=0) if self.stats else None


def _warned(typed: Typed) -> Typed:
    for notice in typed.warnings():
        report(notice)
    return typed


def _load(file: str) -> Typed:
    return _warned(check_source(read_source(file)))


def _print_counts(counts: dict[str, int] | None) -> None:
    sys.stdout.flush()
    for name, number in (counts or {}).items():
        click.echo(f"{name}: {number}", err=True)


def _run(typed: Typed, arguments: list[str], job: _Job) -> None:
    *_, last = job.steps(typed)
    machine = Machine(arguments=arguments, max_depth=job.max_depth, counts=job.counts(), trap_nan=job.trap_nan)
    run_on(job.backend, last.program, machine)
    _print_counts(machine.counts)


@nablam.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_pipeline_options
def run(file: str, arguments: tuple[str, ...], **options: Any) -> None:
    """Compile FILE and run it. `-` is standard input."""
    _run(_load(file), [file, *arguments], _Job(**options))


@nablam.command("eval", context_settings={"ignore_unknown_options": True})
@click.argument("expression")
@_pipeline_options
def evaluate(expression: str, **options: Any) -> None:
    """Print the value of EXPRESSION."""
    _run(_warned(check_expression(Source("<eval>", expression))), ["<eval>"], _Job(**options))


@nablam.command()
@click.argument("file")
def check(file: str) -> None:
    """Print each top-level name of FILE with its type."""
    for name, type_ in _load(file).signatures():
        click.echo(f"{name} : {type_}")


@nablam.command()
@click.argument("file")
@click.option("--after", metavar="STAGE", help="Show this stage alone.")
@click.option("--only", metavar="NAME", help="Show only this definition, and what the passes made from it.")
@click.option("--list", "names", is_flag=True, help="Print the names of the stages.")
@click.option("--diff", is_flag=True, help="Print what each pass changed.")
@click.option("--json", is_flag=True, help="Print the stages as JSON.")
@click.option("--html", metavar="OUT", help="Write the pass explorer, a page that works offline.")
@_pipeline_options
def dump(
    file: str, after: str | None, only: str | None, names: bool, diff: bool, json: bool, html: str | None, **rest: Any
) -> None:
    """Print FILE after every stage."""
    from nablam.dumps import text
    from nablam.dumps.c_stage import ending_in_c
    from nablam.dumps.views import user_sources, views_of

    if names + diff + json + (html is not None) > 1:
        raise Misuse("choose one of --list, --diff, --json and --html")
    typed, job = _load(file), _Job(**rest)
    in_c = after == C or (job.backend == C and not after)
    job = job._replace(backend=C) if in_c else job._replace(until=after or job.until)
    if only and after == C:
        raise Misuse("--only cannot select from the C source")
    views = views_of(typed, job.steps(typed), only)
    views = ending_in_c(views) if in_c and not only else views
    if after and not names and html is None:
        views = list(views)[-2 if diff else -1 :]
    sizes: dict[str, int] = {}
    if job.stats:
        views = list(views)
        sizes = {view.name: len(view.lines) for view in views}
    if names:
        for view in views:
            click.echo(view.name)
    elif json:
        from nablam.dumps.export import to_json

        click.echo(to_json(user_sources(typed), list(views)))
    elif html is not None:
        from nablam.dumps.explorer import page

        _write_page(html, page(file, user_sources(typed), list(views)), [each.name for each in user_sources(typed)])
    else:
        for number, piece in enumerate((text.changes if diff else text.whole)(views, in_colour(sys.stdout))):
            click.echo(f"\n{piece}" if number else piece, nl=False)
    _print_counts(sizes)


def _write_page(out: str, page: str, inputs: list[str]) -> None:
    if Path(out).suffix in (".nab", ".py") or os.path.realpath(out) in map(os.path.realpath, inputs):
        raise Misuse(f"--html would write over {out}, which is the name of a program")
    try:
        with click.open_file(out, "w", encoding="utf-8", errors="replace") as stream:
            stream.write(page)
    except BrokenPipeError:
        raise
    except OSError as failure:
        raise Misuse(f"cannot write {out}: {failure.strerror}") from None


@nablam.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_pipeline_options
def verify(file: str, arguments: tuple[str, ...], **options: Any) -> None:
    """Check that every stage of FILE gives the same output."""
    from nablam.cli.verify import verify

    job = _Job(**options)
    counts, steps = job.counts(), job.steps(_load(file))
    for name, fault in verify(steps, [file, *arguments], job.max_depth, job.backend, job.trap_nan, counts):
        if fault:
            _stop(1, f"the stage `{name}` differs: {fault}")
        click.echo(f"{name}: ok")
    _print_counts(counts)


@nablam.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_pure
@_max_depth
def compare(file: str, arguments: tuple[str, ...], pure: bool, max_depth: int) -> None:
    """Measure FILE under each strategy for derivatives."""
    from nablam.cli.compare import COLUMNS, compare, table_line

    rows = compare(_load(file), [file, *arguments], max_depth, pure)
    click.echo(table_line(COLUMNS))
    differing = []
    for row in rows:
        click.echo(table_line(row.cells) + (f"  {row.remark}" if row.remark else ""))
        differing += [row.cells[0]] if row.differs else []
    if differing:
        _stop(1, f"the output under {' and '.join(differing)} differs from the reference")


@nablam.command("import")
@click.argument("model")
@click.option("--dim", type=(str, int), multiple=True, metavar="NAME SIZE", help="The size of a named dimension.")
def import_(model: str, dim: tuple[tuple[str, int], ...]) -> None:
    """Print the ONNX file MODEL as a Nablam function."""
    try:
        from nablam.frontends.onnx.model import read_model

        click.echo(read_model(model, dict(dim))[1], nl=False)
    except (ImportError, ValueError) as failure:
        raise Misuse(str(failure)) from None


@nablam.command()
@_max_depth
def repl(max_depth: int) -> None:
    """Evaluate entries one at a time."""
    from nablam.repl import repl

    repl(Machine(arguments=["<repl>"], max_depth=max_depth))


def _abandon_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.


def _stop(status: int, message: str | Error) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_output()
    if isinstance(message, Error):
        report(message)
    else:
        click.echo(message, err=True)
    sys.exit(status)


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        getattr(sys, name).reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with driver.room():
            sys.exit(nablam.main(prog_name="nablam", standalone_mode=False))
    except Error as error:
        _stop(1, error)
    except FaultyPass as fault:
        _stop(1, f"nablam: {fault}")
    except (Unreadable, Misuse, OSError) as failure:
        _stop(2, f"nablam: {failure}")
    except click.ClickException as failure:
        failure.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        _stop(130, "nablam: interrupted")
    except MemoryError:
        _stop(1, "nablam: out of memory")
    except Exception as bug:
        reason = bug if isinstance(bug, CompilerBug) else driver.explain(bug)
        _stop(1, f"nablam: a fault in the compiler, not in your program: {reason}")
