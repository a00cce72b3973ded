"""Where a closure may stand for the floats that it captures: in an operand of the type `'x` or `'m` in a row."""

from nablam.lang import core as c
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import Type, holding, uncurry

# For each such primitive, the position of its first such operand.
INPUTS = {
    row.name: next(i for i, operand in enumerate(uncurry(row.type)[0]) if operand in (Type("'x"), Type("'m")))
    for row in PRIMITIVES.values()
    if " 'x ->" in row.signature or "'m ->" in row.signature
}


def input_of(binding: c.Binding) -> c.Atom:
    assert isinstance(binding.operator, c.Prim)
    return binding.arguments[INPUTS[binding.operator.name]]


def has_models(program: s.Tree | c.Program) -> bool:
    if isinstance(program, c.Program):
        types = [input_of(binding).type for binding in c.applications(INPUTS, *program.bodies)]
    else:
        uses = [name for name in s.names(*program.library, program.main) if not name.binder and name.name in INPUTS]
        types = [uncurry(use.type)[0][INPUTS[use.name]] for use in uses]
    return any(map(holding(program.variants, "->"), types)) if types else False
