"""Automatic differentiation, from source to source.

Needs `defun`. Removes the innermost derivative calls. What it leaves is an ordinary program, with closures again,
which the next round differentiates like any other. That is all there is to nesting.

    jvp (fun x -> x * x) 3.0 1.0    becomes    let x = Dual (3.0, 1.0) in let y = mul_dual x x in (primal y, tangent y)

`sites` picks the calls, `boundary` expands each into code with markers, `activity` finds the floats that depend on
them, and `widen` gives those the type `num` of a `strategy`. `tower` does without the analysis.
"""

from nablam.lang.core import Program, size, walk
from nablam.lang.diagnostics import Error
from nablam.passes.ad import tower, widen
from nablam.passes.ad.sites import Chosen, Nesting
from nablam.passes.ad.strategy import Strategy

STRATEGIES = ("auto", "ref", "cps", "tower")

# Each level of nesting multiplies the code. A program of this many bindings is not differentiated again.
LARGEST_INPUT = 250_000


def differentiate(program: Program, strategy: str, per_place: bool = False) -> Program:
    nesting = Nesting(program)
    recursive = nesting.reaching_itself()
    if strategy == "tower" or (recursive and strategy == "auto"):
        return tower.transform(nesting.choose_all())
    if recursive:
        message = f"this derivative call can reach itself, so `--ad {strategy}` cannot transform it"
        raise Error("derivative", message, recursive.span, "use `--ad tower` or `--ad auto`")
    if size(*program.bodies) > LARGEST_INPUT:
        message = f"the derivatives are nested too deep: the program has grown past {LARGEST_INPUT:,} operations"
        raise Error("derivative", message, next(iter(nesting.differentiated)).span, "use `--ad tower`")
    program = nesting.choose_innermost()
    chosen = {binding.operator.name for binding in walk(*program.bodies) if isinstance(binding.operator, Chosen)}
    # Reverse mode comes last, because it leaves closures, and the analysis needs a program without them.
    reverse = ("vjp", "cps", "shifted") if strategy == "cps" else ("vjp", "ref", "taped")
    for primitive, file, suffix in [("jvp", "forward", "dual"), reverse]:
        if primitive in chosen:
            program = widen.transform(program, [primitive], Strategy(program.variants, file, suffix, per_place))
    return program
