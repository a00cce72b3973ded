"""A block together with its reversal."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Block, Var
from nablam.lang.rewrite import Build, Builder, Rewriter
from nablam.lang.types import FLOAT, UNIT
from nablam.passes.ad.pullback.layout import Leaf
from nablam.passes.ad.pullback.writer import Writer


class Scope(NamedTuple):
    """`backward` takes the saved values, the given parameters and the seeds, and binds the `outputs`.

    The seeds are the adjoint of the block's result, and the outputs what the block adds to those of outer variables.
    """

    forward: Block
    saved: list[Var]
    seeds: Sequence[Var]
    backward: Block
    outputs: dict[Leaf, Atom]

    @property
    def has_work(self) -> bool:
        return bool(self.outputs or self.backward.bindings)


def both_passes(
    w: Writer, body: Build, parameters: Sequence[Var], given: Collection[Var] | None, results: Sequence[Leaf]
) -> Scope:
    """Both passes of `body`, whose value has the leaves `results`. `given` is as for `complete`."""
    if w.steps is None and given is not None:
        return Scope(w.build(body, parameters), [], (), Block((), (), NOTHING), {})
    outer, w.steps = w.steps, []
    scope = close(w, Builder.build(w, body, parameters), given, results)  # Nothing is trimmed yet.
    w.steps = outer
    return scope


def close(w: Writer, forward: Block, given: Collection[Var] | None, results: Sequence[Leaf]) -> Scope:
    """Run the steps that `forward` has left, last first."""

    def backward() -> Atom:
        w.adjoints.give(results, seeds)
        for w.span, step in reversed(steps or ()):
            step()
        return w.emit(c.MakeTuple(), w.adjoints.sums.values(), UNIT)  # Only to mark these as used.

    seeds = [Var("d_y", FLOAT) for _ in results]
    steps, outer, w.steps, w.adjoints.sums = w.steps, w.adjoints.sums, None, {}
    block, saved = w.residuals.complete(forward, w.build(backward), given)
    outputs, w.steps, w.adjoints.sums = w.adjoints.sums, steps, outer
    parameters = (*saved, *(given or ()), *seeds)
    return Scope(forward, saved, seeds, Block(parameters, block.bindings[:-1], NOTHING), outputs)


def resume(w: Writer, scope: Scope) -> Atom:
    """Emit a scope's forward pass."""
    w.bindings += scope.forward.bindings
    return scope.forward.result


def replay(w: Writer, scope: Scope, arguments: Sequence[Atom]) -> dict[Leaf, Atom]:
    """Emit a copy of a scope's backward pass, and give its outputs."""
    copier = Rewriter()
    copier.bindings = w.bindings
    copier.inline(scope.backward, arguments)
    return {leaf: copier.atom(output) for leaf, output in scope.outputs.items()}
