"""Once no `raise` is left, `exn` is an ordinary variant, and needs only the exceptions that the program makes."""

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Program
from nablam.lang.names import Names
from nablam.lang.rewrite import Retagger
from nablam.lang.types import EXN, Variant
from nablam.passes.analysis.retype import renamed_type


def without_unused_exceptions(program: Program, exn: Variant) -> Program:
    """The flow analysis may have split `exn` into several types, which all have its constructors."""
    names = [constructor.name for constructor in exn.constructors]
    made = {name: set[int]() for name, own in program.variants.items() if [k.name for k in own.constructors] == names}
    for binding in c.walk(*program.bodies):
        if isinstance(binding.operator, c.Construct) and binding.target.type.name in made:
            made[binding.target.type.name].add(binding.operator.tag)
    tags = {name: {old: new for new, old in enumerate(sorted(own))} for name, own in made.items() if own}
    kept = {name: Variant(tuple([program.variants[name].constructors[tag] for tag in tags[name]])) for name in tags}
    if not tags:
        return program
    program = evolve(Retagger(tags).program(program), variants=program.variants | kept)
    if EXN.name in tags:  # To code that is linked in later, that name means the built-in exceptions.
        program = renamed_type(program, EXN.name, Names(program.variants).fresh("exn_data"))
    return c.prune(program)
