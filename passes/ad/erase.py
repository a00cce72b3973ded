"""Once no derivative call is left for them to steer, custom rules and checkpoints are plain calls."""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Program
from nablam.lang.primitives import DERIVATIVES, RULES
from nablam.lang.types import holding
from nablam.passes.ad.boundary import Boundary
from nablam.passes.ad.tapes import open_tapes


def erase_rules(program: Program) -> Program:
    """A checkpoint also goes if a strategy has put refs into its data, since it takes only data."""
    finished, has_ref = DERIVATIVES.isdisjoint(c.primitives_in(*program.bodies)), holding(program.variants, "ref")
    program = open_tapes(program) if finished else program
    rules = c.applications(RULES, *program.bodies)
    erased = {binding for binding in rules if finished or has_ref(binding.arguments[0].type)}
    return _Eraser(program, erased).finish(program) if erased else program


class _Eraser(Boundary):
    def __init__(self, program: Program, erased: set[Binding]) -> None:
        super().__init__(program)
        self.erased = erased

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.erased:
            return super().binding(binding)
        f, x, name = binding.arguments[0], self.atom(binding.arguments[-1]), binding.target.name
        if binding.operator == c.Prim("checkpoint"):
            return self.apply(f, x, name=name)
        data = binding.arguments[-1], binding.target
        return self.copy_for(self.apply(f, self.copy_for(x, *data), name=name), *data)
