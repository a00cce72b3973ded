"""Simplification: unbox, inline, fold, share, and drop what is dead.

Needs lifted functions. No effect is lost, doubled or reordered, errors included, and no number changes by a bit.

    let (y, dy) = mul_dual (x, 1.0) (x, 1.0) in dy    becomes    x + x
"""

from nablam.lang.core import Program, size
from nablam.passes.simplify.dead import drop_dead_code
from nablam.passes.simplify.inline import inline_and_fold
from nablam.passes.simplify.unbox import unbox

MOST_ROUNDS = 4


def simplify(program: Program) -> Program:
    program = unbox(program)
    for _ in range(MOST_ROUNDS):
        before = size(*program.bodies)
        program = drop_dead_code(inline_and_fold(program))
        if abs(before - size(*program.bodies)) <= before // 20:
            break
    return program
