"""The command line."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import click

from nablam import driver
from nablam.lang.diagnostics import CompilerBug, Error, Source
from nablam.lang.sources import Unreadable, read_source
from nablam.lang.typed import Typed, check_expression, check_source
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options
from nablam.report import report
from nablam.runtime.machine import MAX_DEPTH, Machine

Command = Callable[..., None]


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`nablam` alone is the REPL, and `nablam FILE` is short for `nablam run FILE`."""
        if args and args[0] not in (*self.commands, "-h", "--help", "--version"):
            args = ["run", *args]
        return super().parse_args(ctx, args or ["repl"])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nablam")
def nablam() -> None:
    """A small differentiable functional language. `nablam FILE` runs a file, and `nablam` alone starts the REPL."""


def _pipeline_options(command: Command) -> Command:
    for option in [
        click.option(
            "--max-depth", type=click.IntRange(1), default=MAX_DEPTH, metavar="N", help="The recursion limit."
        ),
        click.option("--stats", is_flag=True, help="Count float operations and refs, on standard error."),
        click.option("--until", default=driver.FINAL, metavar="STAGE", help="Stop rewriting after this stage."),
        click.option("--trap-nan", is_flag=True, help="Stop at the first operation that makes a nan."),
        click.option("--pure", is_flag=True, help="End with the passes oneref and store, which remove every ref."),
        click.option("--ad", type=click.Choice(STRATEGIES), default="auto", help="The strategy for derivatives."),
    ]:
        command = option(command)
    return command


def _warned(typed: Typed) -> Typed:
    for notice in typed.warnings():
        report(notice)
    return typed


def _load(file: str) -> Typed:
    return _warned(check_source(read_source(file)))


def _run(
    typed: Typed, arguments: list[str], ad: str, pure: bool, trap_nan: bool, until: str, stats: bool, max_depth: int
) -> None:
    program = driver.compile_until(typed, Options(ad, pure, trap_nan), until).program
    counts = Counter(float_ops=0, refs=0, peak_depth=0) if stats else None
    driver.execute(program, Machine(arguments=arguments, max_depth=max_depth, counts=counts, trap_nan=trap_nan))
    sys.stdout.flush()
    for name, number in (counts or {}).items():
        click.echo(f"{name}: {number}", err=True)


@nablam.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_pipeline_options
def run(file: str, arguments: tuple[str, ...], **options: Any) -> None:
    """Compile FILE and run it. `-` is standard input."""
    _run(_load(file), [file, *arguments], **options)


@nablam.command("eval", context_settings={"ignore_unknown_options": True})
@click.argument("expression")
@_pipeline_options
def evaluate(expression: str, **options: Any) -> None:
    """Print the value of EXPRESSION."""
    _run(_warned(check_expression(Source("<eval>", expression))), ["<eval>"], **options)


@nablam.command()
@click.argument("file")
def check(file: str) -> None:
    """Print each top-level name of FILE with its type."""
    for name, type_ in _load(file).signatures():
        click.echo(f"{name} : {type_}")


@nablam.command()
@click.argument("file")
@click.option("--list", "names_only", is_flag=True, help="Print the names of the stages.")
@click.option("--after", metavar="STAGE", help="Print this stage alone.")
@_pipeline_options
def dump(
    file: str, names_only: bool, after: str | None, ad: str, pure: bool, trap_nan: bool, until: str, **_: Any
) -> None:
    """Print FILE after every stage."""
    typed = _load(file)
    if after and not names_only:
        click.echo(driver.dump(driver.compile_until(typed, Options(ad, pure, trap_nan), after)), nl=False)
        return
    for step in driver.steps_until(typed, Options(ad, pure, trap_nan), after or until):
        click.echo(step.name if names_only else driver.dump(step))


@nablam.command()
@click.argument("file")
@click.argument("arguments", nargs=-1)
@_pipeline_options
def verify(
    file: str, arguments: tuple[str, ...], ad: str, pure: bool, trap_nan: bool, until: str, max_depth: int, **_: Any
) -> None:
    """Print, read back and run every stage of FILE, and compare their outputs."""
    from nablam.verify import verify

    for name, fault in verify(
        driver.steps_until(_load(file), Options(ad, pure, trap_nan), until), [file, *arguments], max_depth
    ):
        if fault:
            _stop(1, f"the stage `{name}` differs: {fault}")
        click.echo(f"{name}: ok")


@nablam.command()
@click.option("--max-depth", type=click.IntRange(1), default=MAX_DEPTH, metavar="N", help="The recursion limit.")
def repl(max_depth: int) -> None:
    """Evaluate entries one at a time."""
    from nablam.repl import repl

    repl(Machine(arguments=["<repl>"], max_depth=max_depth))


def _stop(status: int, message: object) -> NoReturn:
    sys.stdout.flush()
    click.echo(message, err=True)
    sys.exit(status)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with driver.room():
            status = nablam.main(prog_name="nablam", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except Error as error:
        report(error)
        sys.exit(1)
    except (Unreadable, driver.NoSuchStage) as failure:
        _stop(2, f"nablam: {failure}")
    except click.ClickException as failure:
        failure.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        _stop(130, "nablam: interrupted")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
    except MemoryError:
        _stop(1, "nablam: out of memory")
    except CompilerBug as bug:
        _stop(1, f"nablam: a fault in the compiler, not in your program: {bug}")
