"""Signs: which ints are known not to be negative, so that a test of a size can go."""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const
from nablam.lang.types import INT
from nablam.passes.simplify.share import Available

_NATURAL = "natural"


def learn_sign(binding: Binding, available: Available) -> None:
    """Record what holds once `binding` has run, for as long as it is in scope."""
    match binding.operator, binding.arguments:
        case c.Generate() | c.Prim("Array.make"), (size, *_):
            available.add(_NATURAL, [size], size)
        case (c.Prim("Array.length"), _) | (c.Prim("max"), (Const(0), _)) if binding.target.type == INT:
            available.add(_NATURAL, [binding.target], binding.target)


def is_natural(atom: Atom, available: Available) -> bool:
    return available.find(_NATURAL, [atom]) is not None
