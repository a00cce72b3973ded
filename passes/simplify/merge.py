"""Merging: copies that have stayed the same become one. That goes for functions, constructors and closure types.

Passes copy code so that each use can be analysed apart, so this waits until no derivative call is left. Two copies
that can fail at different places are not the same.
"""

import re
from collections.abc import Callable, Hashable, Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Function, Program
from nablam.lang.graphs import components, reaching
from nablam.lang.rewrite import Retagger
from nablam.lang.tracing import is_traced
from nablam.lang.types import FLOAT, Type, Variant, substitute
from nablam.passes.simplify.links import skip_idle_links
from nablam.passes.simplify.liveness import is_of_closures, may_fail
from nablam.passes.simplify.rename import LONGEST_NAME, renamed
from nablam.passes.simplify.same import fingerprint
from nablam.passes.simplify.unbox import Substituter

MOST_ROUNDS = 4


def merge_copies(program: Program, trap_nan: bool, kept: str) -> Program:
    """With `trap_nan`, every operation on floats can fail. The functions called `kept` stay apart."""
    for turn in range(MOST_ROUNDS):
        before, program = program, skip_idle_links(program)
        has_place = _placed(program, trap_nan)
        if (retyped := _merge_types(_merge_constructors(program, has_place))) is not program:
            program, has_place = retyped, _placed(retyped, trap_nan)
        elif turn and program is before:
            break  # The functions are as the last round left them.
        program = _merge_functions(program, has_place, kept)
        if program is before:
            break
    return program


def _placed(program: Program, trap_nan: bool) -> Callable[[Binding], bool]:
    """Whether an error can name a binding, as its place or as a call that led there."""
    made: dict[Atom, Binding] = {binding.target: binding for binding in c.walk(*program.bodies)}
    fails = {b for b in made.values() if may_fail(b, made) or (trap_nan and b.target.type == FLOAT)}
    failing = [function for function, body in program.functions.items() if not fails.isdisjoint(c.walk(body))]
    leading = reaching(failing, c.call_graph(program.functions))
    jumps = {binding for body in program.functions.values() for _, binding in c.tail_calls(body)}
    return lambda b: b.operator.function in leading and b not in jumps if isinstance(b.operator, c.Call) else b in fails


def _merge_functions(program: Program, has_place: Callable[[Binding], bool], kept: str) -> Program:
    firsts: dict[Hashable, list[Function]] = {}
    callees: dict[Function, Hashable] = {}
    copies: dict[Function, list[Function]] = {}
    for group in components(c.call_graph(program.functions)):
        callees.update({function: position for position, function in enumerate(group)})
        key = [(fingerprint(program.functions[f], has_place, callees), is_traced(f, kept) and f) for f in group]
        for function, first in zip(group, firsts.setdefault(tuple(key), group), strict=True):
            callees[function] = first
            copies.setdefault(first, []).append(function)
    staying = {first: min(same, key=_misfit) for first, same in copies.items()}
    merged = {copy: staying[first] for first, same in copies.items() for copy in same if copy is not staying[first]}
    functions = {f: renamed(body, {}, merged) for f, body in program.functions.items() if f not in merged}
    return Program(program.variants, functions, renamed(program.main, {}, merged)) if merged else program


def _misfit(function: Function) -> tuple[bool, int]:
    """Of equal functions, an `apply` that is named after its type stays, or else the one with the shortest name."""
    return function.name != f"apply_{function.parameters[0].name}", len(function.name)


def _merge_constructors(program: Program, has_place: Callable[[Binding], bool]) -> Program:
    """Closures are the same if every match does the same with them. One that is never made goes."""
    arms: dict[str, dict[int, list[Hashable]]] = {n: {} for n, v in program.variants.items() if is_of_closures(v)}
    bindings = list(c.walk(*program.bodies)) if arms else []
    for binding in bindings:
        if isinstance(binding.operator, c.Construct) and binding.target.type.name in arms:
            arms[binding.target.type.name][binding.operator.tag] = [
                program.fields(binding.target.type, binding.operator.tag)
            ]
    for binding in bindings:
        if isinstance(binding.operator, c.Match) and len(made := arms.get(binding.arguments[0].type.name, {})) > 1:
            cases = dict(zip(binding.operator.tags, binding.blocks, strict=True))
            for tag, prints in made.items():
                prints.append(fingerprint(cases[tag], has_place) if tag in cases else None)
    tags: dict[str, dict[int, int]] = {}
    variants = dict(program.variants)
    for name, made in arms.items():
        firsts: dict[Hashable, int] = {}
        twins = {tag: firsts.setdefault(tuple(made[tag]), tag) for tag in sorted(made)}
        if 0 < len(staying := list(firsts.values())) < len(variants[name].constructors):
            tags[name] = {tag: staying.index(twin) for tag, twin in twins.items()}
            old = variants[name].constructors
            called = {tag: [old[other].name for other in twins if twins[other] == tag] for tag in staying}
            variants[name] = Variant(tuple([evolve(old[tag], name=_joint_name(called[tag])) for tag in staying]))
    return evolve(Retagger(tags).program(program), variants=variants) if tags else program


def _joint_name(names: Sequence[str]) -> str:
    """`SinBack` and `CosBack` are `SinOrCosBack`. With a third, or with long names, they are `SharedBack`."""
    words = list(dict.fromkeys(tuple(re.findall("[A-Z][^A-Z]*", name) or [name]) for name in names))
    if len(words) == 1:
        return names[0]
    ending = words[0][-1] if all(len(each) > 1 and each[-1] == words[0][-1] for each in words) else ""
    either = "Or".join("".join(each).removesuffix(ending) for each in words)
    return (either if len(words) == 2 and len(either) <= LONGEST_NAME else "Shared") + ending


def _merge_types(program: Program) -> Program:
    """Types that passes made are the same if their constructors are, down to the lambdas that they stand for."""
    firsts: dict[Hashable, str] = {}
    merged: dict[str, Type] = {}
    for name, *others in components({name: variant.mentions() for name, variant in program.variants.items()}):
        variant = program.variants[name]
        if not (others or variant.parameters):
            own = merged | {name: Type("itself")}
            fields = variant.map_fields(lambda field: substitute(field, own))  # noqa: B023 - called at once
            stem = "" if is_of_closures(variant) else name.rstrip("_0123456789")
            key = [(each.name, each.fields, each.origin[:3], stem and each.labels) for each in fields.constructors]
            if (first := firsts.setdefault((stem, *key), name)) != name:
                merged[name] = Type(first)
    return Substituter(merged).run(program)
