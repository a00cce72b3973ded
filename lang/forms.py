"""The forms that some pass removes. A pass's contract says which it cannot take, and which it does not leave."""

from nablam.lang import core as c
from nablam.lang.effects import stores_in
from nablam.lang.models import has_models
from nablam.lang.primitives import BARRIERS, CONTROL, EXCEPTIONS, MARKERS
from nablam.lang.types import Type, holding


def operands(program: c.Program) -> dict[c.Atom, c.Binding]:
    """The closure that each function operand of a primitive is. After `defun` there are no other function values."""
    taken = {argument for binding in c.applications(BARRIERS, *program.bodies) for argument in binding.arguments}
    return {b.target: b for b in c.walk(*program.bodies) if isinstance(b.operator, c.Closure) and b.target in taken}


def is_marker(binding: c.Binding) -> bool:
    operator = binding.operator
    return isinstance(operator, c.Region | c.Chosen) or (isinstance(operator, c.Prim) and operator.name in MARKERS)


def has_exceptions(program: c.Program) -> bool:
    operators = [binding.operator for binding in c.walk(*program.bodies)]
    return any(isinstance(o, c.Try) or (isinstance(o, c.Prim) and o.name in EXCEPTIONS) for o in operators)


def forms(program: c.Program) -> set[str]:
    primitives, allowed = c.primitives_in(*program.bodies), operands(program)
    types = {variable.type for variable in c.variables(*program.bodies) if variable not in allowed}
    written_arrays = any(write.arguments[0].type.name != "ref" for write in stores_in(*program.bodies))
    present = {
        "shift": bool(primitives & CONTROL),
        "model": has_models(program),
        "exception": has_exceptions(program),
        "local function": any(isinstance(binding.operator, c.Define) for binding in c.walk(*program.bodies)),
        "function value": any(map(holding(program.variants, "->"), types)),
        "derivative": bool(primitives & BARRIERS) or any(map(holding(program.variants, "_tape"), types)),
        "marker": any(map(is_marker, c.walk(*program.bodies))),
        "cell besides the store": written_arrays or not _has_only_a_store(program, types),
        "ref": any(map(holding(program.variants, "ref"), types)),
    }
    return {form for form, found in present.items() if found}


def _has_only_a_store(program: c.Program, types: set[Type]) -> bool:
    """Whether the only ref is made once, by `main`, has no ref inside, and is only read, written and passed on."""
    made = [binding for binding in c.walk(*program.bodies) if binding.target.type.name == "ref"]
    has_ref = holding(program.variants, "ref")
    if len(made) != 1:
        return not any(map(has_ref, types))
    (store,) = made
    once = store.operator == c.Prim("ref") and store in program.main.bindings and not has_ref(store.arguments[0].type)
    return once and not any(map(has_ref, types - {store.target.type}))
