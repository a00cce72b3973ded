"""Where adjoints live.

The adjoint of a variable is one float for each active float in it, and travels by value. An array of such values has
a *shadow*, an array of their adjoints. In a ref or a variant such a value is *boxed*, with a cell for its adjoint.

    float array    becomes    float array * float array,    and    float list    becomes    (float * float ref) list
"""

from collections.abc import Hashable
from functools import cache

from nablam.lang.forms import operands
from nablam.lang.types import FLOAT, Type, array_of, ref_of, tuple_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.sites import function_of
from nablam.passes.flow import Shape
from nablam.passes.retype import Retyper


def adjoint_type(width: int) -> Type:
    return tuple_of([FLOAT] * width)


def boxed_type(type_: Type, width: int) -> Type:
    return tuple_of([type_, ref_of(adjoint_type(width))]) if width else type_


class Layout(Retyper):
    """`width` is the number of floats in the adjoint of a shape. `written` has the cells that a call may write."""

    def __init__(self, activity: Activity) -> None:
        flow, closures = activity.flow, operands(activity.program)
        super().__init__(flow, activity.changed.__contains__, self.own_type, activity.program.variants)
        self.active, self.width = activity.active, cache(self._width)
        self.written, self.escaping = flow.written_by(activity.entries), activity.escaping()
        # Two kinds of array hold boxes. The function of a rule writes with no backward pass to undo it, and the
        # items of a list come in their boxes.
        ruled = [function_of(closures[binding.arguments[0]]) for binding in activity.uses_of(["custom_vjp"])]
        listed = {flow.shape(binding.target) for binding in activity.uses_of(["Array.of_list"])}
        self.unshadowed = flow.written_by(ruled) | listed

    def _width(self, shape: Shape) -> int:
        return sum(map(self.width, shape.successors())) if shape.type.name == "*" else int(shape in self.active)

    def is_shadowed(self, shape: Shape) -> bool:
        return shape.type.name == "array" and shape not in self.unshadowed and self.width(shape.item()) > 0

    def own_type(self, shape: Shape) -> Type | None:
        if not self.is_shadowed(shape):
            return FLOAT if shape.type == FLOAT else None
        return tuple_of([array_of(self.type(shape.item())), array_of(adjoint_type(self.width(shape.item())))])

    def part(self, shape: Shape, key: Hashable, type_: Type) -> Type:
        stored = key in shape.parts and shape.type.name not in ("*", "->")
        return boxed_type(super().part(shape, key, type_), self.width(shape.parts[key].root) if stored else 0)
