"""Checking a `type … and …`, and bringing its types and constructors into scope."""

from collections.abc import Container, Iterable

from attrs import evolve

from nablam.lang.diagnostics import Error, Span
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.infer.scope import Scope, TypeName
from nablam.lang.infer.unify import Solver
from nablam.lang.parse import syntax as s
from nablam.lang.types import Constructor, Type, Variant, Variants, names_in


def declare(group: s.TypeGroup, scope: Scope, solver: Solver) -> None:
    """A variant goes into the solver under a name that is unique in the program. An alias is only in the scope."""
    _refuse_repeats([(d.name, d.span) for d in group.definitions], "type")
    own = {definition.name for definition in group.definitions}
    definitions = {d.name: _settle_lone_name(d, scope.types, own) for d in group.definitions}
    unique = {name: solver.type_names.fresh(name) for name, d in definitions.items() if not isinstance(d.body, Type)}
    for name, definition in definitions.items():
        _refuse_repeats([(parameter, definition.span) for parameter in definition.parameters], "parameter")
        if name in unique:
            meaning = Type(unique[name], tuple(map(Type, definition.parameters)))
            scope.types[name] = TypeName(definition.parameters, meaning)
    aliases = {name: d.body for name, d in definitions.items() if isinstance(d.body, Type)}
    graph = {name: names_in([body]) for name, body in aliases.items()}
    for component in components(graph):
        alias = definitions[component[0]]
        if is_cyclic(component, graph):
            hint = "a recursive type needs a constructor"
            raise Error("type", f"the alias `{alias.name}` stands for itself", alias.span, hint)
        scope.types[alias.name] = TypeName(alias.parameters, _resolve(aliases[alias.name], alias, scope))
    for name, definition in definitions.items():
        if not isinstance(definition.body, Type):
            solver.variants[unique[name]] = _variant(definition.body, definition, scope)
            scope.constructors |= {c.name: (unique[name], tag) for tag, c in enumerate(definition.body)}
    _refuse_irregular({unique[name]: definitions[name] for name in unique}, solver.variants)


def _variant(constructors: tuple[Constructor, ...], definition: s.TypeDefinition, scope: Scope) -> Variant:
    _refuse_repeats([(constructor.name, definition.span) for constructor in constructors], "constructor")
    return Variant(constructors, definition.parameters).map_fields(lambda field: _resolve(field, definition, scope))


def _resolve(written: Type, definition: s.TypeDefinition, scope: Scope) -> Type:
    def parameter(name: str) -> Type:
        if name not in definition.parameters:
            raise Error("type", f"`{name}` is not a parameter of `{definition.name}`", definition.span)
        return Type(name)

    return scope.resolve(written, parameter, definition.span)


def _settle_lone_name(definition: s.TypeDefinition, *types: Container[str]) -> s.TypeDefinition:
    """In `type t = A`, the name `A` is an alias if another type has that name, and otherwise a constructor."""
    match definition.body:
        case Type(name, ()) if name[0].isupper() and (name == definition.name or all(name not in t for t in types)):
            return evolve(definition, body=(Constructor(name),))
    return definition


def _refuse_repeats(names: Iterable[tuple[str, Span]], what: str) -> None:
    seen = set()
    for name, span in names:
        if name in seen:
            raise Error("type", f"the {what} `{name}` is declared twice", span)
        seen.add(name)


def _refuse_irregular(group: dict[str, s.TypeDefinition], variants: Variants) -> None:
    """A type that used itself at growing arguments would have infinitely many instances for `mono` to make."""
    for component in components({name: variants[name].mentions() for name in group}):
        for name in component:
            own = tuple(map(Type, variants[name].parameters))
            parts = [field for constructor in variants[name].constructors for field in constructor.fields]
            for part in parts:
                parts += part.arguments
                grows = any(n[0] == "'" for a in part.arguments if a.arguments for n in names_in([a]))
                if (part.name == name and part.arguments != own) or (part.name in component and grows):
                    message = f"a recursive type must use itself at its own parameters, but this has `{part}`"
                    raise Error("type", message, group[name].span)
