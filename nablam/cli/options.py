"""What the commands share: the options that choose a pipeline and a back end, and how a file is loaded."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import click
from attrs import field, frozen

from nablam import driver
from nablam.driver.backends import BACKENDS, C
from nablam.driver.cache import stamps
from nablam.driver.order import passes_named, pipeline_with
from nablam.driver.plugins import Plugins, load_plugins
from nablam.lang.infer.typed import Typed, check_source
from nablam.lang.parse.sources import read_source, read_text
from nablam.lang.primitives import with_primitives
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


def _plugins(context: click.Context, _: click.Parameter, files: Sequence[str]) -> Plugins:
    """Their primitives are in the table until the command ends."""
    plugins = load_plugins(files)
    context.with_resource(with_primitives(plugins.primitives))
    return plugins


plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    callback=_plugins,
    help="Add the passes and primitives that this file lists.",
)


def checked_strategy(name: str) -> str:
    if name.endswith(".nab"):
        from nablam.driver.strategies import check_strategy

        check_strategy(name)
    elif name not in STRATEGIES:
        raise click.BadParameter(
            f"{name!r} is not one of {', '.join(map(repr, STRATEGIES))}, or a .nab file.", param_hint="'--ad'"
        )
    return name


def pipeline_options(command: Command) -> Command:
    for option in [
        max_depth_option,
        click.option("--stats", is_flag=True, help="Print counts, such as of float operations, on standard error."),
        click.option("--trap-nan", is_flag=True, help="Stop at the first operation that makes a nan."),
        click.option("--fast-math", is_flag=True, help="Let native code reorder sums and use vector functions."),
        click.option("--backend", type=click.Choice(BACKENDS), default="interp", help="What runs the last stage."),
        plugin_option,
        click.option("--passes", metavar="A,B,C", help="Run these passes in place of the usual ones."),
        click.option("--until", default=driver.FINAL, metavar="STAGE", help="Stop rewriting after this stage."),
        pure_option,
        click.option(
            "--ad", default="auto", metavar=f"[{'|'.join(STRATEGIES)}|FILE.nab]", help="The strategy for derivatives."
        ),
    ]:
        command = option(command)
    return command


@frozen
class Job:
    """The values of `pipeline_options`. The functions called `trace` are not inlined.

    Unless it is `native`, the passes that serve only native code are left out.
    """

    ad: str = field(converter=checked_strategy)
    pure: bool
    until: str
    passes: str | None
    plugins: Plugins
    backend: str
    fast_math: bool
    trap_nan: bool
    stats: bool
    max_depth: int
    trace: str = ""
    native: bool = True

    @property
    def options(self) -> Options:
        return Options(self.ad, self.pure, self.trap_nan, self.trace, self.fast_math, native=self.native)

    def steps(self, typed: Typed, inner: bool = False) -> Iterator[Step]:
        """With `inner`, the steps of a pass come before its stage."""
        until = driver.FINAL if self.until == self.backend == C else self.until
        named = (
            None
            if self.passes is None
            else passes_named(self.passes.replace(",", " ").split(), self.plugins, self.pure)
        )
        return driver.up_to(stages(typed, self.options, named, inner, pipeline_with(self.plugins)), until)

    def key(self) -> object:
        """All that decides what a source is compiled to."""
        files = [*self.plugins.files, *[self.ad] * (self.ad not in STRATEGIES)]
        texts = [(file, read_text(file)) for file in files]
        return self.options, self.until, self.passes, self.backend, self.stats, texts, stamps(self.plugins.imported)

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
