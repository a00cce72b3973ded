"""Where adjoints live.

The adjoint of a variable is one float for each active float in it, a *leaf*, and travels by value. An array of such
values has a *shadow*, an array of their adjoints. In a ref or a variant such a value is *boxed* with a cell for it.
A variant that is `linear` is a leaf itself.

    float array    becomes    float array * float array,    and    float list    becomes    (float * float ref) list
"""

from collections.abc import Hashable, Sequence
from functools import cache

from attrs import define

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.forms import operands
from nablam.lang.nouns import noun, of_type
from nablam.lang.primitives import CUSTOM
from nablam.lang.types import FLOAT, Type, array_of, ref_of, tuple_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.linear import candidates, is_linear
from nablam.passes.ad.sites import function_of
from nablam.passes.analysis.flow import Shape, within
from nablam.passes.analysis.retype import Retyper


@define(eq=False)
class Leaf:
    name: str  # What to call its adjoint.
    type: Type = FLOAT  # That of its adjoint.


CONSTANT = Leaf("")  # Stands where a constant is in a place for an active float.


def adjoint_name(atom: Atom) -> str:
    return f"d_{atom.name}" if isinstance(atom, Var) and atom.name else ""


def adjoint_type(width: int) -> Type:
    return tuple_of([FLOAT] * width)


def boxed_type(type_: Type, width: int) -> Type:
    return tuple_of([type_, ref_of(adjoint_type(width))]) if width else type_


class Layout(Retyper):
    """`width` is the number of leaves in a shape. `written` has the cells that a call may write.

    With `kept`, the backward pass may run at any time and often. So any write counts, and it clears what it has used.
    """

    def __init__(self, activity: Activity) -> None:
        flow, closures = activity.flow, operands(activity.program)
        super().__init__(flow, activity.changed.__contains__, self.own_type, activity.program.variants, "active")
        self.active, self.kinds, self.leaves = activity.active, cache(self._kinds), cache(self._leaves)
        self.made: dict[Atom, Binding] = {b.target: b for b in c.walk(*activity.program.bodies)}
        self.aliases = {atom: b for atom, b in self.made.items() if isinstance(b.operator, c.MakeTuple | c.Field)}
        self.written, self.escaping = flow.written_by(activity.entries), activity.escaping()
        # Two kinds of array hold boxes. The function of a rule writes with no backward pass to undo it, and the
        # items of a list come in their boxes.
        ruled = [function_of(closures[binding.arguments[0]]) for binding in activity.uses_of(CUSTOM)]
        listed = {flow.shape(binding.target) for binding in activity.uses_of(["Array.of_list"])}
        self.unshadowed = flow.written_by(ruled) | listed
        regions = [b for b in c.walk(*activity.program.bodies) if isinstance(b.operator, c.Region)]
        self.kept = any(region.operator == c.Region("#keep") for region in regions)
        if self.kept:  # Nothing would clear the shadow of an array that plain code makes, once the call has written it.
            plain = within([flow.shape(region.target) for region in regions if region.operator == c.Region("#plain")])
            self.unshadowed |= self.written & plain.keys()
            self.written = {shape for shape in flow.parts if shape.written}
        self.linear = candidates(activity)
        if self.linear and not is_linear(self, activity):
            self.linear, self.kinds, self.leaves = set(), cache(self._kinds), cache(self._leaves)

    def _kinds(self, shape: Shape) -> Sequence[Type]:
        """The type of each leaf."""
        if shape.type.name == "*":
            parts = [shape.parts[i].root for i in range(len(shape.type.arguments)) if i in shape.parts]
            return [kind for part in parts for kind in self.kinds(part)]
        return [shape.type] if shape in self.active or shape in self.linear else []

    def width(self, shape: Shape) -> int:
        return len(self.kinds(shape))

    def _leaves(self, atom: Atom) -> Sequence[Leaf]:
        """A tuple and its parts have the same leaves, so making one or taking it apart needs no backward pass."""
        width = self.width(self.flow.shape(atom))
        match self.aliases.get(atom) if width else None:
            case Binding(operator=c.MakeTuple()) as binding:
                return self.entering(binding)
            case Binding(operator=c.Field(index), arguments=[whole]):
                parts = self.flow.shape(whole).parts
                start = sum(self.width(parts[i].root) for i in range(index) if i in parts)
                leaves = self.leaves(whole)[start : start + width]
                if width == 1 and leaves[0] is not CONSTANT:
                    leaves[0].name = adjoint_name(atom) or leaves[0].name
                return leaves
        return [Leaf(adjoint_name(atom), kind) for kind in self.kinds(self.flow.shape(atom))]

    def stem(self, atom: Atom) -> str:
        """What to call a value that is stored or saved, and so needs a name even if it is a temporary."""
        return getattr(atom, "name", "") or (noun(self.made[atom]) if atom in self.made else of_type(atom.type))

    def moved(self, atom: Atom, port: Shape) -> Sequence[Leaf]:
        """The leaves of an atom, as the place that it moves into has them."""
        return (self.leaves(atom) or [CONSTANT])[: self.width(port.root)]

    def entering(self, binding: Binding) -> list[Leaf]:
        """The leaves of the arguments of a tuple, a call or a fold."""
        return [
            leaf for pair in zip(binding.arguments, self.flow.ports[binding], strict=True) for leaf in self.moved(*pair)
        ]

    def leaving(self, block: Block) -> Sequence[Leaf]:
        """The leaves of a block's result."""
        return self.moved(block.result, self.flow.exits[block])

    def is_shadowed(self, shape: Shape) -> bool:
        return shape.type.name == "array" and shape not in self.unshadowed and self.width(shape.item()) > 0

    def own_type(self, shape: Shape) -> Type | None:
        if not self.is_shadowed(shape):
            return shape.type if shape.type == FLOAT or shape in self.linear else None
        return tuple_of([array_of(self.type(shape.item())), array_of(adjoint_type(self.width(shape.item())))])

    def part(self, shape: Shape, key: Hashable, type_: Type) -> Type:
        stored = key in shape.parts and shape.type.name not in ("*", "->")
        return boxed_type(super().part(shape, key, type_), self.width(shape.parts[key].root) if stored else 0)
