"""What must hold of every program. A check returns a word for the count, or raises `Fault`."""

import math
import re
import signal
from contextlib import ExitStack, contextmanager
from importlib import import_module
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from nablam import driver
from nablam.cli.verify import outcome
from nablam.driver.backends import C
from nablam.lang.diagnostics import CompilerBug, Error, Source
from nablam.lang.infer.typed import check_source
from nablam.passes.ad import STRATEGIES
from nablam.passes.lower.derive import derive
from nablam.passes.lower.mono import monomorphise
from nablam.passes.pipeline import Options, check_step, stages
from tests.fuzz.derivatives import INEXACT
from tests.fuzz.ocaml import OCAML, run_in_ocaml
from tests.fuzz.programs import generate

_FLOAT = re.compile(r"\(?(-?(?:\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|inf|nan))\)?")
DEPTH, LARGEST, STEP = 10_000, 1e5, 1e-5
AGREES = "agrees"

# A small program never reaches these thresholds. At one, it is compiled as a huge one would be.
THRESHOLDS = (
    "passes.lower.mono.COPY_BUDGET",
    "passes.lift.MOST_PASSED_ON",
    "passes.simplify.unbox.LARGEST_UNBOXED",
    "passes.simplify.inline.SMALL",
    "passes.simplify.inline.NAMED",
    "passes.ad.pullback.residuals.LARGEST_REDONE",
    "passes.ad.pullback.prepare.DEEPEST",
    "passes.lower.mono.COPIES_FOR_A_PLACE",
    "passes.loops.promote.MOST_GIVEN_BACK",
    "lang.primitives.blas.LEAST_WORK",
    "runtime.native.records.WIDEST",
    "runtime.native.sprawl.LONGEST",
)
# Nor are its loops worth running in lanes. With these figures they all are.
EAGER_LANES = {"runtime.native.lanes.costs.WIDTH": 10**6, "runtime.native.lanes.emit.FEWEST_TURNS": 1}


class Fault(Exception):
    """Faults of one `kind` are taken to have one cause."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Unfit(BaseException):
    """The program cannot judge the compiler. No handler for the compiler's own exceptions may catch this."""


@contextmanager
def patience(seconds):
    def expire(*_):
        raise Unfit("too slow")

    handler = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def read(text):
    return check_source(Source("random.nab", text))


def run(stage, backend="interp"):
    return outcome(stage, ["random.nab"], DEPTH, backend)


def floats(text):
    return [float(number) for number in _FLOAT.findall(text)]


def reference(typed):
    """What the program prints when nothing is transformed but types."""
    with patience(3):
        result = run(typed)
    if result.error and result.error.kind == "derivative":
        raise Unfit("a derivative error")
    if not all(abs(number) < LARGEST for number in floats(result.output)):
        raise Unfit("floats too large")
    return result


def close(one, other, tolerance):
    """Rounding errors grow with the largest float, also in a result that cancels to nothing."""
    scale = max(1.0, *map(abs, other), 0.0)
    return len(one) == len(other) and all(abs(a - b) <= tolerance * scale for a, b in zip(one, other, strict=True))


def same(got, wanted):
    texts = [_FLOAT.sub("#", each.output).replace("(", "").replace(")", "") for each in (got, wanted)]
    errors = [each.error and _FLOAT.sub("#", each.error.message) for each in (got, wanted)]
    return texts[0] == texts[1] and errors[0] == errors[1] and close(floats(got.output), floats(wanted.output), 1e-9)


class Stages(NamedTuple):
    """The last stage passes the IR checker and prints what the reference prints. With `every`, so does each before it.

    A fault is always traced to the first stage that shows it.
    """

    ad: str
    pure: bool = False
    backend: str = "interp"
    reparse: bool = False
    every: bool = True
    lowered: tuple[str, ...] = ()
    fast_math: bool = False
    eager_lanes: bool = False

    def __str__(self):
        flags = ["--pure"] * self.pure + ["--backend c"] * (self.backend == C) + ["(dumps read back)"] * self.reparse
        flags += (
            ["--fast-math"] * self.fast_math
            + ["(last stage)"] * (not self.every)
            + [f"({name} = 1)" for name in self.lowered]
        )
        flags += ["(eager lanes)"] * self.eager_lanes
        return " ".join(["--ad", self.ad, *flags])

    def __call__(self, program):
        try:
            return self.compare(program)
        except Fault:
            if not self.every:
                self._replace(every=True).compare(program)
            raise

    def compare(self, program):
        typed = read(program.show())
        wanted, name = reference(typed), "parse"
        options = Options(ad=self.ad, pure=self.pure, fast_math=self.fast_math, native=self.backend == C or self.every)

        def hold(got, where):
            if got.error and "--ad tower" in got.error.message:
                raise got.error
            if not same(got, wanted):
                raise Fault(f"{where.split('.')[0]} differs", f"`{where}` gives {got}, not {wanted}")

        try:
            with patience(30), ExitStack() as patches:
                for threshold, value in (
                    dict.fromkeys(self.lowered, 1) | (EAGER_LANES if self.eager_lanes else {})
                ).items():
                    module, constant = threshold.rsplit(".", 1)
                    patches.enter_context(patch.object(import_module(f"nablam.{module}"), constant, value))
                for step in stages(typed, options):
                    name = step.name
                    if not self.every:
                        continue
                    check_step(step)
                    if name not in ("parse", "mono", "derive"):  # They run by way of `anf`.
                        hold(run(step.program), name)
                    if self.reparse:
                        hold(run(again := read(text := driver.dump(step))), f"the dump of {name}")
                        if name == "parse" and driver.dump(step._replace(program=again)) != text:
                            raise Fault("printing is not stable", text)
                if not self.every:
                    check_step(step)
                    hold(run(step.program), name)
                if self.backend == C:
                    hold(run(step.program, C), C)
        except Fault:
            raise
        except Error as error:
            if error.kind == "derivative" and self.ad not in ("auto", "tower") and "--ad tower" in str(error):
                return "needs tower"
            if self.ad == "cps" and "keeps no tape" in error.message:
                return "needs a tape"
            if "answer type" in error.message:  # A closure that shifts has left its `reset`.
                return "another answer"
            raise Fault(f"{error.kind} error after {name.split('.')[0]}", error.message) from error
        except CompilerBug as bug:
            raise Fault(f"{name.split('.')[0]} or the next pass breaks the IR", str(bug)) from bug
        except Exception as failure:
            raise Fault(
                re.sub(r"(: \w+):.*", r"\1", told := driver.explain(failure), flags=re.DOTALL), told
            ) from failure
        return AGREES


class Calculus:
    """In the reference, `jvp` and `vjp` are transposes, and both agree with finite differences.

    Each trial makes the state anew and repeats the earlier calls, so what those left behind is seen to be constant.
    """

    def __str__(self):
        return "--until mono (calculus)"

    def __call__(self, program):
        _, x, d_x, d_y = program.calls[-1]
        last = f"""let weigh y = dot (flatten y) (flatten {d_y}) in ignore (f {x}); print (Some (match way with
            | 0 -> weigh (snd (jvp f {x} {d_x}))
            | 1 -> dot (flatten (snd (vjp f {x} {d_y}))) (flatten {d_x})
            | _ -> weigh (f (axpy (float (way - 4) * {STEP}) {d_x} {x}))), "trial")"""
        text = program.show(head="let trial way", last=last, tail="let () = for way = 0 to 6 do trial way done")
        result = reference(read(text))
        if result.error:
            raise Unfit("a runtime error")
        trials = [floats(line)[0] for line in result.output.splitlines() if "trial" in line]
        if not trials:
            raise Unfit("no call")
        forward, reverse, far_below, below, at, above, far_above = trials
        if not close([forward], [reverse], 1e-9):
            raise Fault("no transposes", f"jvp gives {forward}, and vjp {reverse}")
        left, right = (at - far_below) / (2 * STEP), (far_above - at) / (2 * STEP)
        if INEXACT in program.features or not close([left], [right], 2e-3):
            return "transposes only"
        slope = (8 * (above - below) - (far_above - far_below)) / (12 * STEP)  # Of fourth order, for sharp bends.
        if not math.isclose(forward, slope, rel_tol=1e-5, abs_tol=1e-6 * max(1.0, abs(at))):
            raise Fault("finite differences differ", f"they give {slope}, and jvp {forward}")
        return AGREES


class InOCaml(NamedTuple):
    """The reference prints what OCaml prints, and fails where that does. The REPL makes all captures explicit first."""

    as_in_the_repl: bool = False

    def __str__(self):
        return f"--until mono, in OCaml{' (as in the REPL)' * self.as_in_the_repl}"

    def __call__(self, program):
        if not OCAML:
            raise Unfit("no ocaml")
        stage = read(program.show())
        stage = derive(monomorphise(stage), open_ended=True) if self.as_in_the_repl else stage
        got, (printed, failed) = reference(stage), run_in_ocaml(program.show())
        if bool(got.error) != failed or not close(floats(got.output), floats(printed), 1e-9):
            raise Fault("OCaml differs", f"it prints {printed!r}{' and fails' * failed}, and the reference gives {got}")
        return AGREES


def draw(seed, native=True):
    """A program and its checks. Compiling is dear, so it gets one strategy, and now and then something more."""
    random = Random(seed)
    kernel = random.randrange(8) > 0  # One is much cheaper, so the two kinds get about the same time.
    plain = random.randrange(32 if kernel else 6) == 0
    ad = "auto" if kernel else random.choice([*STRATEGIES, "auto", "auto", "auto"])
    in_c = [{"backend": C}, {"backend": C, "fast_math": True}] if native else [{}] * 2
    extra = random.choice([{}] * 22 + [{"pure": not kernel}] + in_c * 3).copy()
    if "backend" in extra and random.random() < 0.5:
        extra["eager_lanes"] = True
    program = generate(random, plain, kernel)
    every = random.randrange(50 if kernel else 10) == 0
    reparse = every and not extra and random.randrange(10) == 0
    odds = {"passes": 1 / 20, "lang": "fast_math" in extra, "runtime": 1 / 4 if "backend" in extra else 0}
    lowered = tuple(name for name in THRESHOLDS if random.random() < odds[name.split(".")[0]])
    others = [InOCaml(random.random() < 0.5)] if plain else [Calculus()] * (random.randrange(16 if kernel else 3) == 0)
    return program, [Stages(ad, every=every, reparse=reparse, lowered=lowered, **extra), *others]


def carried(program):
    """The features that carry a derivative: stopping it at each term with the feature changes the output."""
    whole = reference(read(program.show()))
    return {name for name in program.features - {INEXACT} if not same(run(read(program.show(cut=name))), whole)}
