"""Damaged programs: each compiles and runs, or gets an error with a place. NABLAM_MUTANTS asks for more."""

import os
import random
import re
import signal
from collections import Counter

from support import ROOT, typed

from nablam.cli.verify import outcome
from nablam.driver import compile_until
from nablam.lang.diagnostics import Error
from nablam.passes.pipeline import Options

TOKEN = re.compile(r"\(\*.*?\*\)|\"[^\"]*\"|[\w.']+|[-+*/=<>:|&;]+|\S", re.DOTALL)
STRANGERS = [
    "(*",
    "*)",
    '"',
    "\\",
    "\0",
    "\ufeff",
    "θ",
    "😀",
    "\n",
    "#use",
    "'",
    "_",
    "rec",
    *["{", "}", "{|", "[@", ".", "'a'", "..", "%", '"%*"', "M.", "with", "open", "try", "exception", "mutable", "let*"],
    "1e999",
    "9" * 30,
    "-",
    "()",
]
COUNT = int(os.environ.get("NABLAM_MUTANTS", "60"))


def mutant(text, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        tokens = [found for found in TOKEN.finditer(text) if not found[0].startswith("(*")] or [re.match("", text)]
        target = chance.choice(tokens)
        alike = [found[0] for found in tokens if found[0][:1].isalnum() == target[0][:1].isalnum()]
        other = chance.choice(tokens)[0]
        start, end = target.span()
        new = chance.choice(["", chance.choice(STRANGERS), other, f"{target[0]} {other}", *chance.choices(alike, k=4)])
        text = text[:start] if chance.random() < 0.05 else text[:start] + new + text[end:]
    return text


def run_briefly(program):
    """A mutant may well loop for ever."""

    def stop(*_):
        raise TimeoutError

    handler = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        if error := outcome(program, ["test.nab"], 10_000).error:
            raise error
    except TimeoutError:
        pass
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def test_a_mutant_gets_a_result_or_a_located_error():
    paths = sorted(
        path
        for kind in ("language", "closures", "derivatives", "ocaml", "records")
        for path in (ROOT / "tests/programs" / kind).iterdir()
    )
    outcomes = Counter()
    for seed in range(COUNT):
        chance = random.Random(seed)
        text = mutant(chance.choice(paths).read_text(encoding="utf-8"), chance)
        try:
            program = typed(text)
            said = program.warnings()
            run_briefly(compile_until(program, Options()).program)
            outcomes["accepted"] += 1
        except Error as error:
            said = [error]
            outcomes[error.kind] += 1
        except Exception as failure:
            raise AssertionError(f"seed {seed}:\n{text}") from failure
        for diagnostic in said:
            assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(text), text
            assert re.match(r"test\.nab:\d+:\d+: .*\n +\d+ \| .*\n +\| +\^", str(diagnostic)), text
    assert min(outcomes[kind] for kind in ("accepted", "syntax", "type")) > COUNT / 50, outcomes
