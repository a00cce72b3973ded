"""Whether two blocks are the same code, but for the names of their variables."""

from collections.abc import Callable, Hashable, Mapping

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function
from nablam.passes.simplify.share import identity


def fingerprint(
    block: Block, has_place: Callable[[Binding], bool], callees: Mapping[Function, Hashable] = {}
) -> Hashable:
    """Equal for blocks that are the same. A binding that `has_place`, since an error may name it, must agree in that.

    `callees` has what stands for a function that is called.
    """
    numbers: dict[Atom, int] = {}

    def of_atom(atom: Atom) -> Hashable:
        return numbers[atom] if atom in numbers else identity(atom)

    def of_block(block: Block) -> Hashable:
        for parameter in block.parameters:
            numbers[parameter] = len(numbers)
        bindings = tuple(map(of_binding, block.bindings))
        return tuple([parameter.type for parameter in block.parameters]), bindings, of_atom(block.result)

    def of_binding(binding: Binding) -> Hashable:
        what: Hashable = binding.operator
        match binding.operator:
            case c.Call(function):
                what = c.Call, callees.get(function, function)
            case c.Prim(in_bounds=in_bounds, purpose=purpose):
                what = what, in_bounds, purpose  # With the promises, which `==` does not see.
            case c.Loop(lanes=lanes) | c.Generate(lanes=lanes):
                what = what, lanes
        parts = (*map(of_atom, binding.arguments), *map(of_block, binding.blocks))
        numbers[binding.target] = len(numbers)
        return what, binding.target.type, parts, has_place(binding) and binding.span

    return of_block(block)
