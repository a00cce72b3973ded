"""Checking a `type … and …` or an `exception`, and bringing what it declares into scope."""

from collections.abc import Iterable

from attrs import evolve

from nablam.lang.diagnostics import Error, Span
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.infer.scope import Scope, TypeName
from nablam.lang.infer.unify import Solver
from nablam.lang.parse import syntax as s
from nablam.lang.types import BUILTIN_EXCEPTIONS, EXN, Constructor, Type, Variant, Variants, names_in

MOST_FIELDS = 1_000
MOST_EXCEPTIONS = 1_000


def declare(group: s.TypeGroup, scope: Scope, solver: Solver, path: str = "") -> None:
    """A variant goes into the solver under a name that is unique in the program. An alias is only in the scope."""
    _refuse_repeats([(d.name, d.span) for d in group.definitions], "type")
    own = {definition.name for definition in group.definitions}
    definitions = {d.name: _settle_lone_name(d, scope, own) for d in group.definitions}
    unique = {name: _unique(path + name, solver) for name, d in definitions.items() if not isinstance(d.body, Type)}
    for name, definition in definitions.items():
        _refuse_repeats([(parameter, definition.span) for parameter in definition.parameters], "parameter")
        if name in unique:
            meaning = Type(unique[name], tuple(map(Type, definition.parameters)))
            scope.define("types", name, TypeName(definition.parameters, meaning))
    aliases = {name: d.body for name, d in definitions.items() if isinstance(d.body, Type)}
    graph = {name: names_in([body]) for name, body in aliases.items()}
    for component in components(graph):
        alias = definitions[component[0]]
        if is_cyclic(component, graph):
            hint = "a recursive type needs a constructor"
            raise Error("type", f"the alias `{alias.name}` stands for itself", alias.span, hint)
        scope.define("types", alias.name, TypeName(alias.parameters, _resolve(aliases[alias.name], alias, scope)))
    declared: dict[str, s.TypeDefinition] = {}
    for name, definition in definitions.items():
        if isinstance(definition.body, Type):
            continue
        declared[unique[name]] = definition
        if definition.body[0].labels and not definition.inline:
            _record(unique[name], definition.body[0], definition, scope, solver)
            continue
        _refuse_repeats([(constructor.name, definition.span) for constructor in definition.body], "constructor")
        constructors = [_constructor(each, definition, scope, solver) for each in definition.body]
        declared |= {
            c.fields[0].name: definition for c, old in zip(constructors, definition.body, strict=True) if old.labels
        }
        solver.variants[unique[name]] = Variant(tuple(constructors), definition.parameters)
        for tag, constructor in enumerate(constructors):
            scope.define("constructors", constructor.name, (unique[name], tag))
    _refuse_irregular(declared, solver.variants)


def declare_exceptions(item: s.Exceptions, scope: Scope, solver: Solver) -> None:
    """Each is one more constructor of `exn`, under a name that no other has."""
    for written in item.constructors:
        earlier = solver.variants[EXN.name].constructors
        if len(earlier) == len(BUILTIN_EXCEPTIONS) + MOST_EXCEPTIONS:
            raise Error("type", f"the program has more than {MOST_EXCEPTIONS:,} exceptions", item.span)
        constructor = _constructor(written, s.TypeDefinition(EXN.name, (), (), span=item.span), scope, solver)
        tag = solver.add_exception(evolve(constructor, name=constructor.name.rpartition(".")[2]))
        scope.define("constructors", written.name, (EXN.name, tag))


def _unique(title: str, solver: Solver) -> str:
    name = solver.type_names.fresh(title.lower().replace(".", "_") if "." in title else title)
    if "." in title:
        solver.titles[name] = title
    return name


def _constructor(written: Constructor, definition: s.TypeDefinition, scope: Scope, solver: Solver) -> Constructor:
    """`C of {…}` has one field, a record of a type of its own."""
    if not written.labels:
        fields = tuple([_resolve(field, definition, scope) for field in written.fields])
        return evolve(written, fields=fields, place=definition.span)
    name = _unique(f"{definition.name}.{written.name}", solver)
    _record(name, written, definition, scope, solver)
    return Constructor(written.name, (Type(name, tuple(map(Type, definition.parameters))),), place=definition.span)


def _record(name: str, written: Constructor, definition: s.TypeDefinition, scope: Scope, solver: Solver) -> None:
    if len(written.labels) > MOST_FIELDS and not written.name:
        raise Error("type", f"this record has more than {MOST_FIELDS:,} fields", definition.span, "nest several")
    _refuse_repeats([(label, definition.span) for label in written.labels], "field")
    record = Variant((evolve(written, name=name[0].upper() + name[1:], place=definition.span),), definition.parameters)
    solver.variants[name] = record.map_fields(lambda field: _resolve(field, definition, scope))
    for label in written.labels:
        if "." in label:
            raise Error("type", f"the field `{label}` cannot have a dot in its name", definition.span)
        others = scope.labels.get(label, ())
        scope.define("labels", label, (name, *others) if written.name else (*others, name))


def _resolve(written: Type, definition: s.TypeDefinition, scope: Scope) -> Type:
    def parameter(name: str) -> Type:
        if name not in definition.parameters:
            raise Error("type", f"`{name}` is not a parameter of `{definition.name}`", definition.span)
        return Type(name)

    return scope.resolve(written, parameter, definition.span)


def _settle_lone_name(definition: s.TypeDefinition, scope: Scope, own: set[str]) -> s.TypeDefinition:
    """In `type t = A`, the name `A` is an alias if another type has that name, and otherwise a constructor."""
    match definition.body:
        case Type(name, ()) if name[0].isupper() and (
            name == definition.name or not (name in own or scope.find_type(name))
        ):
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
