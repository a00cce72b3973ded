"""Automatic differentiation, from source to source.

Needs `defun`. Removes the innermost derivative calls. What it leaves is an ordinary program, with closures again,
which the next round differentiates like any other. That is all there is to nesting.

    jvp (fun x -> x * x) 3.0 1.0    becomes    let x = Dual (3.0, 1.0) in let y = mul_dual x x in (primal y, tangent y)

`sites` picks the calls, `boundary` expands each into code with markers, `inside` copies what they reach, and
`activity` finds the floats that depend on them. `widen` gives those the type `num` of a `strategy`, or
`pullback` writes a backward pass for them. `tower` does without the analysis.
"""

from collections.abc import Mapping

from attrs import evolve

from nablam.lang.core import Binding, Prim, Program
from nablam.lang.diagnostics import Error
from nablam.lang.primitives import DERIVATIVES
from nablam.passes.ad.activity import analyse, entries_of
from nablam.passes.ad.boundary import expand_calls
from nablam.passes.ad.effects import obstacles
from nablam.passes.ad.erase import erase_rules
from nablam.passes.ad.inside import Verdict, copy_inside, survey
from nablam.passes.ad.pullback import pull_back
from nablam.passes.ad.sites import Nesting
from nablam.passes.ad.strategy import Strategy
from nablam.passes.ad.taylor import Taylor
from nablam.passes.ad.tower import tag_floats
from nablam.passes.ad.widen import widen

STRATEGIES = ("auto", "pullback", "ref", "cps", "tower")

# Reverse mode comes last, because the closures that it leaves would blur the analysis of the others.
MODES = ("jvp", "derivatives", "vjp")


def differentiate(program: Program, strategy: str, per_place: bool = False) -> Program:
    """With `per_place`, no two places share generated arithmetic, so that each operation has the user's span."""
    nesting = Nesting(program)
    if not nesting.differentiated:
        return erase_rules(program)
    if strategy == "tower":
        return _by_tower(nesting, per_place)
    if recursive := next(iter(nesting.reentrant), None):
        if strategy == "auto":
            return _by_tower(nesting, per_place, f"the call at {recursive.span} can reach itself")
        message = f"this derivative call can reach itself, so `--ad {strategy}` cannot transform it"
        raise Error("derivative", message, recursive.span, "use `--ad tower` or `--ad auto`")
    nesting.refuse_explosion()
    innermost, notes = nesting.levels[0], []
    program = nesting.choose(innermost)
    for mode in [mode for mode in MODES if any(call.operator == Prim(mode) for call in innermost)]:
        program = expand_calls(program, [mode])
        verdicts = survey(program, mode)
        capturing = next((rule for rule in verdicts if verdicts[rule] is Verdict.MAY_CAPTURE), None)
        if capturing and strategy == "auto":
            return _by_tower(nesting, per_place, f"the `custom_vjp` at {capturing.span} may capture an active value")
        found = obstacles(program, entries_of(program)) if mode == "vjp" and verdicts else {}
        notes += _notes({site: why for site, why in found.items() if verdicts.get(site) is Verdict.ACTIVE})
        recomputed = {site for site in found if not found[site]}
        if mode == "vjp" and strategy in ("auto", "pullback"):
            program = pull_back(copy_inside(program, mode, "", verdicts, recomputed))
        else:
            chosen = _strategy(program, mode, strategy, per_place)
            program = widen(analyse(copy_inside(program, mode, chosen.suffix, verdicts, recomputed)), chosen)
    return evolve(erase_rules(program), notes=tuple(notes))


def _strategy(program: Program, mode: str, name: str, per_place: bool) -> Strategy:
    if mode == "derivatives":
        return Taylor(program.variants, per_place)
    file, suffix = ("forward", "dual") if mode == "jvp" else ("cps", "shifted") if name == "cps" else ("ref", "taped")
    return Strategy(program.variants, file, suffix, per_place)


def _by_tower(nesting: Nesting, per_place: bool, reason: str = "") -> Program:
    program = expand_calls(nesting.choose(nesting.differentiated), DERIVATIVES)
    found = obstacles(program, entries_of(program))
    program = tag_floats(program, {site for site in found if not found[site]}, per_place)
    why = [f"This is `tower`, since {reason}."] if reason else []
    return evolve(program, notes=(*why, *_notes(found)))


def _notes(found: Mapping[Binding, str]) -> list[str]:
    notes = [f"The checkpoint at {site.span} is a plain call: {why}." for site, why in found.items() if why]
    return list(dict.fromkeys(notes))
