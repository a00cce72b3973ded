"""A pass in the middle of the pipeline. `x ** 2.0` becomes `x * x` before `ad` can make a power of its slope.

nablam dump FILE --plugin examples/squares_first.py --after final
"""

from nablam.lang.core import Atom, Binding, Const, Prim
from nablam.lang.rewrite import Rewriter
from nablam.passes.pipeline import Pass


class Squares(Rewriter):
    def binding(self, binding: Binding) -> Atom:
        match binding.operator, self.arguments(binding):
            case Prim("**"), [x, Const(2.0)]:
                return self.prim("*.", x, x)
        return super().binding(binding)


PASSES = [Pass("squares", lambda program, _: Squares().program(program), before="ad", about="Multiplies out squares.")]
