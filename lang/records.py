"""A record in the core IR is a variant of one constructor, so taking a field is a match."""

from nablam.lang.core import Binding, Match


def field_taken(binding: Binding) -> int | None:
    """For `match r with {a; b} -> b`, the position of `b`."""
    if (
        binding.operator == Match((0,))
        and not (block := binding.blocks[0]).bindings
        and block.result in block.parameters
    ):
        return block.parameters.index(block.result)
    return None
