"""Check the random programs of a range of seeds: `python -m tests.fuzz 0 1000`."""

import os
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import click

from nablam import driver
from nablam.lang.diagnostics import Error
from nablam.lang.show.listing import show_program
from tests.fuzz.checks import Fault, Unfit, carried, draw, read, run
from tests.fuzz.derivatives import INEXACT
from tests.fuzz.programs import generate
from tests.fuzz.terms import shrink

SHRINKING_SECONDS = 40


def fault_of(check, program):
    try:
        check(program)
    except Fault as fault:
        return fault
    except (Unfit, Error):
        pass
    return None


def keep(path, check, program, fault, shrinks):
    """Write the program with the reference's output, as tests/programs has them, and again each time it shrinks."""

    def write(program, fault):
        typed = read(program.show())
        answers = "".join(f"(* => {line} *)\n" for line in run(typed).output.splitlines())
        said = str(fault)[:600].replace("*", "∗").replace('"', "'")
        path.write_text(f"(* {check} *)\n(* {said} *)\n{show_program(typed, False)}\n{answers}", encoding="utf-8")

    def fails(candidate):
        return time.process_time() < deadline and getattr(fault_of(check, candidate), "kind", None) == fault.kind

    deadline = time.process_time() + SHRINKING_SECONDS
    write(program, fault)
    if shrinks:
        *_, smallest = program, *shrink(program, fails)
        write(smallest, fault_of(check, smallest))


def check_seeds(seeds, folder):
    counts, kinds = Counter(), Counter()
    for seed in seeds:
        program, checks = draw(seed)
        for number, check in enumerate(checks):
            try:
                verdict = check(program)
            except Unfit as why:
                verdict = f"unfit: {why}"
            except Fault as fault:
                verdict, path = "FAULT", folder / f"{seed}-{number}.nab"
                print(f"{path}: {check}: {str(fault)[:200]}", flush=True)
                folder.mkdir(parents=True, exist_ok=True)
                kinds[fault.kind] += 1
                keep(path, check, program, fault, shrinks=kinds[fault.kind] <= 2)
            counts[f"{str(check).split(' (')[0]}: {verdict}"] += 1
            counts.update(re.findall(r"\((.*?)\)", str(check)))
    for name, number in sorted(counts.items()):
        print(f"{number:6} {name}")
    print(f"{len(seeds):6} programs")
    return kinds.total()


def measure_features(seeds):
    present, carrying = Counter(), Counter()
    for seed in seeds:
        program = generate(Random(seed))
        present.update(program.features - {INEXACT})
        try:
            carrying.update(carried(program))
        except Unfit:
            continue
    print(f"{'':20} present  carries a derivative")
    for name in sorted(present):
        print(f"{name:20} {present[name] / len(seeds):7.0%} {carrying[name] / len(seeds):7.0%}")


@click.command()
@click.argument("first", type=int)
@click.argument("end", type=int)
@click.option("--keep", "folder", type=click.Path(path_type=Path), default="build/faults", help="Where failures go.")
@click.option("--features", is_flag=True, help="Check nothing, but count the features that carry a derivative.")
def main(first, end, folder, features):
    """Check the programs of the seeds from FIRST up to, but without, END."""
    with driver.room(), tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache  # No program is built twice, so none should stay in the user's cache.
        if features:
            measure_features(range(first, end))
        elif check_seeds(range(first, end), folder):
            raise SystemExit(1)


if __name__ == "__main__":
    main()
