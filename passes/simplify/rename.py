"""Renaming: variables are frozen, so one that gets a name is replaced wherever it occurs."""

from collections.abc import Mapping

from nablam.lang.core import Binding, Block, Var


def renamed(block: Block, names: Mapping[Var, str]) -> Block:
    new = {variable: Var(name, variable.type) for variable, name in names.items()}

    def in_block(block: Block) -> Block:
        result = new.get(block.result, block.result) if isinstance(block.result, Var) else block.result
        return Block(tuple([new.get(p, p) for p in block.parameters]), tuple(map(in_binding, block.bindings)), result)

    def in_binding(old: Binding) -> Binding:
        if not old.blocks and old.target not in new and new.keys().isdisjoint(old.arguments):
            return old
        arguments = tuple([new.get(a, a) if isinstance(a, Var) else a for a in old.arguments])
        return Binding(
            new.get(old.target, old.target), old.operator, arguments, tuple(map(in_block, old.blocks)), old.span
        )

    return in_block(block) if new else block
