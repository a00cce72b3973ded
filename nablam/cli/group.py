"""Finds the command that the words ask for."""

import os
import sys
from difflib import get_close_matches

import click

from nablam.cli import commands, dump, run
from nablam.cli.endings import abandon_output
from nablam.driver import Misuse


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
            abandon_output()


@click.group(
    cls=_Commands,
    commands=[run.run, run.evaluate, *commands.COMMANDS, dump.dump],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="nablam")
def nablam() -> None:
    """A small differentiable functional language. `nablam FILE` runs a file, and `nablam` alone starts the REPL."""
