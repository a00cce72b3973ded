"""Automatic differentiation, from source to source.

Needs `defun`. Removes the innermost derivative calls. What it leaves is an ordinary program, with closures again,
which the next round differentiates like any other. That is all there is to nesting.

    jvp (fun x -> x * x) 3.0 1.0    becomes    let x = Dual (3.0, 1.0) in let y = mul_dual x x in (primal y, tangent y)

`STEPS` lists how. `sites` picks the calls, `boundary` expands each into code with markers, `inside` copies what they
reach, and `activity` finds the floats that depend on them. `widen` gives those the type `num` of a `strategy`, or
`pullback` writes a backward pass for them. `tower` does without the analysis.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from attrs import define, evolve

from nablam.lang.core import Binding, Prim, Program
from nablam.lang.diagnostics import Error, Notice
from nablam.lang.primitives import DERIVATIVES
from nablam.passes.ad.activity import analyse, entries_of, isolate_boundaries
from nablam.passes.ad.boundary import MODES, REVERSE, expand_calls
from nablam.passes.ad.checkpoints.effects import Recomputation, recomputations
from nablam.passes.ad.erase import erase_rules
from nablam.passes.ad.inside import Verdict, copy_inside, survey
from nablam.passes.ad.pullback.narrow import narrow_extrema
from nablam.passes.ad.pullback.prepare import count_loops, inline_calls, outline_deep_code
from nablam.passes.ad.pullback.reverse import reverse
from nablam.passes.ad.sites import Nesting
from nablam.passes.ad.strategy import Strategy
from nablam.passes.ad.taylor import Taylor
from nablam.passes.ad.tower import tag_floats
from nablam.passes.ad.widen import widen
from nablam.passes.loops.promote import promote_refs

STRATEGIES = ("auto", "pullback", "ref", "cps", "tower")

Steps = Iterator[tuple[str, str, Program]]  # The name of each, what it does, and the program after it.
_ERASE = "erase", "Makes a rule or checkpoint that no derivative call is left to use a plain call."


class Settings(NamedTuple):
    """With `per_place`, no two places share generated arithmetic, so that each operation has the user's span.

    The functions that are `traced` are not inlined.
    """

    strategy: str
    per_place: bool = False
    traced: str = ""


@define
class Job:
    """The removal of the chosen calls of one primitive, `mode`. With no `strategy`, that is done by `pullback`."""

    mode: str
    strategy: Strategy | None
    settings: Settings
    notes: list[str]
    warnings: list[Notice]


class Step(NamedTuple):
    name: str
    about: str
    run: Callable[[Program, Job], Program]
    wanted: Callable[[Program, Job], bool] = lambda program, job: True


class _NeedsTower(Exception):
    """Why no static strategy will do."""


def _copy(program: Program, job: Job) -> Program:
    verdicts = survey(program, job.mode)
    for rule, verdict in verdicts.items():
        if verdict is Verdict.MAY_CAPTURE and job.settings.strategy == "auto":
            raise _NeedsTower(f"the custom rule at {rule.span} may capture an active value")
    found = recomputations(program, entries_of(program)) if job.mode in REVERSE and verdicts else {}
    job.warnings += _warnings({site: how for site, how in found.items() if verdicts.get(site) is Verdict.ACTIVE})
    program = copy_inside(program, job.mode, job.strategy.suffix if job.strategy else "", verdicts, found)
    if job.mode == "_forward" and not job.strategy and analyse(program).leaves_floats_behind():
        job.strategy = Strategy(program.variants, "kept", "taped", job.settings.per_place)
        job.notes.append("This is `ref`, since a call of `pullback` may store active floats outside itself.")
    return program


def _widen(program: Program, job: Job) -> Program:
    assert job.strategy
    return widen(analyse(program), job.strategy)


def _pulls_back(_: Program, job: Job) -> bool:
    return job.strategy is None


STEPS = [
    Step(
        "expand",
        "Writes each call as code with markers, where floats become active and stop being so.",
        lambda program, job: expand_calls(program, [job.mode]),
    ),
    Step("copy", "Copies the functions that the calls reach, with custom rules and checkpoints spelled out.", _copy),
    # Inlining brings a ref to the function that makes it, and a `while` loop without its refs may count.
    Step(
        "inline",
        "Inlines more, since a call that is differentiated keeps a backpropagator.",
        lambda program, job: inline_calls(program, job.settings.traced),
        _pulls_back,
    ),
    Step(
        "promote",
        "Turns the refs that inlining has made local into variables.",
        lambda program, _: promote_refs(program),
        _pulls_back,
    ),
    Step(
        "loops",
        "Turns `while` loops into recursion, and recursion that counts into `for` loops.",
        lambda program, job: outline_deep_code(count_loops(program, job.settings.traced)),
        _pulls_back,
    ),
    Step(
        "narrow",
        "Leaves of a loop that finds an extremum only the turns that decide it.",
        lambda program, _: narrow_extrema(program),
        _pulls_back,
    ),
    Step(
        "isolate",
        "Copies active data where a primitive needs plain floats.",
        lambda program, _: isolate_boundaries(program),
    ),
    Step(
        "widen",
        "Gives active floats the strategy's type, and their arithmetic its chain rule.",
        _widen,
        lambda _, job: job.strategy is not None,
    ),
    Step(
        "reverse",
        "Writes the forward and the backward pass.",
        lambda program, _: reverse(analyse(program)),
        _pulls_back,
    ),
]


def differentiate(program: Program, settings: Settings) -> Steps:
    """The program after each step. The last is the result."""
    nesting = Nesting(program)
    if not nesting.differentiated:
        yield *_ERASE, erase_rules(program)
    elif settings.strategy == "tower":
        yield from _by_tower(nesting, settings.per_place)
    else:
        try:
            yield from _statically(nesting, settings)
        except _NeedsTower as reason:
            yield from _by_tower(nesting, settings.per_place, f"This is `tower`, since {reason}.")


def _statically(nesting: Nesting, settings: Settings) -> Steps:
    strategy, per_place, _ = settings
    if recursive := next(iter(nesting.reentrant), None):
        if strategy == "auto":
            raise _NeedsTower(f"the call at {recursive.span} can reach itself")
        message = f"this derivative call can reach itself, so `--ad {strategy}` cannot transform it"
        raise Error("derivative", message, recursive.span, "use `--ad tower` or `--ad auto`")
    nesting.refuse_explosion()
    innermost, notes, warnings = nesting.innermost(), list[str](), list[Notice]()
    if strategy == "cps" and innermost[0].operator == Prim("_forward"):
        message = "`--ad cps` keeps no tape, so it has no backpropagator for `pullback` or `reverse_jacobian`"
        raise Error("derivative", message, innermost[0].span, "use another strategy, or `vjp` or `jacobian`")
    program = nesting.choose(innermost)
    yield "choose", "Marks the derivative calls in which no other runs.", program
    for mode in [mode for mode in MODES if any(call.operator == Prim(mode) for call in innermost)]:
        job = Job(mode, _strategy(program, mode, strategy, per_place), settings, notes, warnings)
        for step in STEPS:
            if step.wanted(program, job) and (result := step.run(program, job)) is not program:
                program = result
                yield f"{MODES[mode]}/{step.name}", step.about, program
    yield *_ERASE, evolve(erase_rules(program), notes=tuple(notes), warnings=tuple(warnings))


def _strategy(program: Program, mode: str, name: str, per_place: bool) -> Strategy | None:
    if mode == "derivatives":
        return Taylor(program.variants, per_place)
    if name not in STRATEGIES:  # A file of the user's. The modes that it lacks are done as usual.
        own = Strategy(program.variants, name, "active", per_place)
        if own.defines({"jvp": "perturb", "vjp": "track", "_forward": "backpropagator"}[mode]):
            return own
    if mode == "jvp":
        return Strategy(program.variants, "forward", "dual", per_place)
    if name == "cps":
        return Strategy(program.variants, "cps", "shifted", per_place)
    return Strategy(program.variants, "ref" if mode == "vjp" else "kept", "taped", per_place) if name == "ref" else None


def _by_tower(nesting: Nesting, per_place: bool, *notes: str) -> Steps:
    program = expand_calls(nesting.choose(nesting.differentiated), DERIVATIVES)
    yield "tower/expand", STEPS[0].about, program
    found = recomputations(program, entries_of(program))
    program = evolve(tag_floats(program, found, per_place), notes=notes, warnings=tuple(_warnings(found)))
    yield "tower/tag", "Makes every float a number that is tagged at run time.", program


def _warnings(found: Mapping[Binding, Recomputation]) -> list[Notice]:
    plain = {(site.span, how.obstacle): None for site, how in found.items() if how.obstacle}
    return [Notice(f"this checkpoint is a plain call, and saves no memory: {why}", span) for span, why in plain]
