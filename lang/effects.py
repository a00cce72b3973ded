"""What an operator does besides giving a value, not counting its blocks or a function that it calls."""

from nablam.lang import core as c
from nablam.lang.primitives import PRIMITIVES, Effect


def is_pure(operator: c.Operator) -> bool:
    """Whether it may be dropped, repeated or moved."""
    if isinstance(operator, c.Prim):
        return PRIMITIVES[operator.name].effect is Effect.PURE
    return isinstance(operator, c.MakeTuple | c.Field | c.Construct)


def reads(operator: c.Operator) -> bool:
    """Whether it gives what its first argument, a ref or an array, holds."""
    return isinstance(operator, c.Prim) and PRIMITIVES[operator.name].reads


def writes(operator: c.Operator) -> bool:
    """Whether it stores its last argument in its first."""
    return isinstance(operator, c.Prim) and PRIMITIVES[operator.name].writes


def allocates(operator: c.Operator) -> bool:
    """Whether its value is a new ref or array."""
    if isinstance(operator, c.Prim):
        return PRIMITIVES[operator.name].allocates
    return isinstance(operator, c.MakeArray | c.Generate)


def never_returns(operator: c.Operator) -> bool:
    return isinstance(operator, c.Prim) and PRIMITIVES[operator.name].never_returns


def stores_in(*blocks: c.Block) -> list[c.Binding]:
    return [binding for binding in c.walk(*blocks) if writes(binding.operator)]
