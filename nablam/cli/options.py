"""What the commands share: the options that choose a pipeline and a back end, and how a file is loaded."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import click

from nablam import driver
from nablam.driver.backends import BACKENDS, C
from nablam.lang.infer.typed import Typed, check_source
from nablam.lang.parse.sources import read_source
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options, Step, stages
from nablam.runtime.machine import MAX_DEPTH
from nablam.terminal.report import report

Command = Callable[..., None]

pure_option = click.option("--pure", is_flag=True, help="End with the passes oneref and store, which remove every ref.")
steps_option = click.option("--steps", is_flag=True, help="Take in the steps of the pass ad.")
max_depth_option = click.option(
    "--max-depth", type=click.IntRange(1), default=MAX_DEPTH, metavar="N", help="The recursion limit."
)


def pipeline_options(command: Command) -> Command:
    for option in [
        max_depth_option,
        click.option("--stats", is_flag=True, help="Print counts, such as of float operations, on standard error."),
        click.option("--trap-nan", is_flag=True, help="Stop at the first operation that makes a nan."),
        click.option("--backend", type=click.Choice(BACKENDS), default="interp", help="What runs the last stage."),
        click.option("--plugin", multiple=True, metavar="FILE.py", help="Add the passes that this file lists."),
        click.option("--passes", metavar="A,B,C", help="Run these passes in place of the usual ones."),
        click.option("--until", default=driver.FINAL, metavar="STAGE", help="Stop rewriting after this stage."),
        pure_option,
        click.option("--ad", type=click.Choice(STRATEGIES), default="auto", help="The strategy for derivatives."),
    ]:
        command = option(command)
    return command


class Job(NamedTuple):
    """The values of `pipeline_options`."""

    ad: str
    pure: bool
    until: str
    passes: str | None
    plugin: tuple[str, ...]
    backend: str
    trap_nan: bool
    stats: bool
    max_depth: int

    def steps(self, typed: Typed, inner: bool = False) -> Iterator[Step]:
        """With `inner`, the steps of a pass come before its stage."""
        options = Options(self.ad, self.pure, self.trap_nan)
        until = driver.FINAL if self.until == self.backend == C else self.until
        if self.passes is None and not self.plugin:
            return driver.up_to(stages(typed, options, steps=inner), until)
        from nablam.driver.plugins import own_stages

        names = None if self.passes is None else self.passes.replace(",", " ").split()
        return driver.up_to(own_stages(typed, options, names, self.plugin, inner), until)

    def counts(self) -> Counter[str] | None:
        return Counter(float_ops=0, refs=0, peak_depth=0) if self.stats else None


def warned(typed: Typed) -> Typed:
    for notice in typed.warnings():
        report(notice)
    return typed


def load(file: str) -> Typed:
    return warned(check_source(read_source(file)))


def print_counts(counts: dict[str, int] | None) -> None:
    sys.stdout.flush()
    for name, number in (counts or {}).items():
        click.echo(f"{name}: {number}", err=True)
