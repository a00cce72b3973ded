"""A pass of one's own: strength reduction. The power `x ** 2.0` becomes the cheaper product `x * x`.

nablam dump FILE --plugin examples/strength.py --after strength --diff
nablam verify FILE --plugin examples/strength.py
"""

from nablam.lang.core import Atom, Binding, Const, Prim, Program
from nablam.lang.rewrite import Rewriter
from nablam.passes.pipeline import Options, Pass


class Strength(Rewriter):
    """A `Rewriter` copies a program. This one spells out the binding that it is about, and hands on the rest."""

    def binding(self, binding: Binding) -> Atom:
        match binding.operator, self.arguments(binding):
            case Prim("**"), [x, Const(2.0)]:
                return self.named(binding.target.name, lambda: self.prim("*.", x, x))
        return super().binding(binding)


def reduce_strength(program: Program, options: Options) -> Program:
    return Strength().program(program)


PASSES = [Pass("strength", reduce_strength)]
