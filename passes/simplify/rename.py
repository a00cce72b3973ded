"""Names for inlined code. Variables and functions are frozen, so one that changes is replaced wherever it occurs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nablam.lang import core as c
from nablam.lang.core import Binding, Block, Function, Var

LONGEST_NAME = 24


def local_names(body: Block, arguments: Sequence[str]) -> dict[Var, str]:
    """Library code is named in its own terms, which say little to the reader of the code that it lands in.

    So where `a` is given `total`, `d_a` becomes `d_total`. A value that is used once needs no name.
    """
    given = {parameter.name: word for parameter, word in zip(body.parameters, arguments, strict=True) if parameter.name}
    uses, names = Counter(c.uses(body)), {}
    for binding in c.walk(body):
        own = binding.target.name
        is_part = isinstance(binding.operator, c.Field) or own.endswith("_value")  # A pattern will bind it anyway.
        words = [given.get(word, word) or word * is_part for word in own.removeprefix("d_").split("_")]
        name = "d_" * own.startswith("d_") + "_".join(words).replace("_value_value", "_value")
        few = uses[binding.target] <= (2 if binding.operator == c.Prim("Array.length") else 1)
        needless = few and not (binding.blocks or is_part)
        names[binding.target] = "" if needless or not all(words) or len(name) > LONGEST_NAME else name
    return names


def renamed(block: Block, names: Mapping[Var, str], functions: Mapping[Function, Function] = {}) -> Block:
    new = {variable: Var(name, variable.type) for variable, name in names.items()}

    def in_block(block: Block) -> Block:
        result = new.get(block.result, block.result) if isinstance(block.result, Var) else block.result
        return Block(tuple([new.get(p, p) for p in block.parameters]), tuple(map(in_binding, block.bindings)), result)

    def in_binding(old: Binding) -> Binding:
        operator = old.operator
        if isinstance(operator, (c.Call, c.Closure)) and operator.function in functions:
            operator = type(operator)(functions[operator.function])
        elif not old.blocks and old.target not in new and new.keys().isdisjoint(old.arguments):
            return old
        arguments = tuple([new.get(a, a) if isinstance(a, Var) else a for a in old.arguments])
        return Binding(new.get(old.target, old.target), operator, arguments, tuple(map(in_block, old.blocks)), old.span)

    return in_block(block) if new or functions else block
