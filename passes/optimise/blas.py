"""The library's offers to use a BLAS: taken up with `--fast-math` once no derivative is left, and else dropped.

_by_blas "a b" a b    becomes    _blas "a b" a b    or    [||]
"""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Program
from nablam.lang.primitives import BARRIERS
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, array_of

MATRIX = array_of(array_of(FLOAT))


def settle_blas(program: Program, fast_math: bool) -> Program:
    """The very same program if there is nothing to settle yet."""
    used = c.primitives_in(*program.bodies)
    if "_by_blas" not in used or (fast_math and not BARRIERS.isdisjoint(used)):
        return program
    return _Settler(fast_math).program(program)


class _Settler(Rewriter):
    def __init__(self, fast_math: bool) -> None:
        super().__init__()
        self.fast_math = fast_math

    def binding(self, binding: Binding) -> Atom:
        if binding.operator != c.Prim("_by_blas"):
            return super().binding(binding)
        # A matrix that shares its place with an active one has another type by now.
        if self.fast_math and all(atom.type == MATRIX for atom in (binding.target, *binding.arguments[1:])):
            return self.emit(c.Prim("_blas"), self.arguments(binding), MATRIX, name=binding.target.name)
        return self.emit(c.MakeArray(), (), binding.target.type)
