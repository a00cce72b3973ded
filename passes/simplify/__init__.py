"""Simplification: unbox, inline, fold, share, drop what is dead, and in the end merge the copies.

Needs lifted functions. No effect is lost, doubled or reordered, errors included, and no number changes by a bit.

    let (y, dy) = mul_dual (x, 1.0) (x, 1.0) in dy    becomes    x + x
"""

from nablam.lang.core import Program, primitives_in
from nablam.lang.primitives import BARRIERS
from nablam.passes.simplify.dead import drop_dead_code
from nablam.passes.simplify.inline import can_inline, inline_and_fold
from nablam.passes.simplify.merge import merge_copies
from nablam.passes.simplify.messages import outline_messages
from nablam.passes.simplify.unbox import unbox

MOST_ROUNDS = 4


def simplify(program: Program, kept: str = "", trap_nan: bool = False) -> Program:
    """The functions that are called `kept`, or were made from one that is, stay functions."""
    program = unbox(program, is_final := BARRIERS.isdisjoint(primitives_in(*program.bodies)))
    for _ in range(MOST_ROUNDS):
        program = drop_dead_code(inline_and_fold(program, kept=kept), kept)
        if not can_inline(program, kept):
            break
    if not (is_final or BARRIERS.isdisjoint(primitives_in(*program.bodies))):
        return program
    merged = merge_copies(outline_messages(program), trap_nan, kept)
    if (unboxed := unbox(merged, True)) is not merged:  # Twins have left a type with one constructor.
        merged = inline_and_fold(unboxed, kept=kept)
    return program if merged is program else drop_dead_code(merged, kept)
