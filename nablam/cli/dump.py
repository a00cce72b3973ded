"""`nablam dump`. The views are imported on use, so that the other commands start fast."""

import os
import sys
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from nablam.cli.options import Job, load, pipeline_options, print_counts, steps_option
from nablam.driver import Misuse
from nablam.driver.backends import C
from nablam.terminal.report import in_colour


@click.command()
@click.argument("file")
@click.option("--after", metavar="STAGE", help="Show this stage alone.")
@click.option("--only", metavar="NAME", help="Show only this definition, and what the passes made from it.")
@click.option("--expr", metavar="EXPR", help="Show only this expression, such as 'grad loss', and what it needs.")
@click.option("--brief", is_flag=True, help="Leave out library and derived code.")
@click.option("--list", "names", is_flag=True, help="Print the names of the stages.")
@click.option("--diff", is_flag=True, help="Print what each pass changed.")
@click.option("--json", is_flag=True, help="Print the stages as JSON.")
@click.option("--html", metavar="OUT", help="Write the pass explorer, a page that works offline.")
@steps_option
@pipeline_options
def dump(
    file: str,
    after: str | None,
    only: str | None,
    expr: str | None,
    brief: bool,
    names: bool,
    diff: bool,
    json: bool,
    html: str | None,
    steps: bool,
    **rest: Any,
) -> None:
    """Print FILE after every stage."""
    from nablam.dumps import text
    from nablam.dumps.c_stage import ending_in_c
    from nablam.dumps.roots import is_unused, with_root
    from nablam.dumps.selection import Selection
    from nablam.dumps.views import user_sources, views_of

    if names + diff + json + (html is not None) > 1:
        raise Misuse("choose one of --list, --diff, --json and --html")
    if only and expr is not None:
        raise Misuse("choose one of --only and --expr")
    if after == C and (only or expr):
        raise Misuse(f"{'--only' if only else '--expr'} cannot select from the C source")
    job, typed = Job(**rest), load(file)
    in_c = after == C or (job.backend == C and not after)
    job = evolve(job, backend=C) if in_c else evolve(job, until=after or job.until)
    root = only if only and is_unused(typed, only) else expr
    if root is not None:
        typed, only = with_root(typed, root)
        job = evolve(job, trace=f"={only}")
    stages = job.steps(typed, steps or html is not None or "/" in job.until)
    views = views_of(typed, stages, Selection(only or "", root=root is not None, brief=brief))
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
    print_counts(sizes)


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
