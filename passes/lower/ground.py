"""Ground types, which `mono` puts in place of types with variables.

A declared type gets a declaration of its own for each choice of its arguments. Lists and options stay as they are.

    type 'a box = Box of 'a    at    int box    becomes    type int_box = Box of int
"""

from attrs import field, frozen

from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.errors import too_large
from nablam.lang.infer.unify import LARGEST_TYPE, Solver
from nablam.lang.names import Names
from nablam.lang.types import BUILTIN_ARITIES, BUILTIN_VARIANTS, SCALARS, Type, Variant, Variants, stem_of

MOST_VARIANTS = 10_000  # Made from declarations with parameters.


@frozen
class Substitution:
    """What the type variables stand for in one copy of a definition.

    `done` has the result for each type by its `id`. A term's type contains those of its parts, so without that a
    value would cost the square of its depth.
    """

    variables: dict[str, Type] = field(factory=dict)
    done: dict[int, Type] = field(factory=dict)


class Grounder:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.variants: Variants = dict(BUILTIN_VARIANTS)
        self._names = Names({*solver.variants, *BUILTIN_ARITIES})
        self._instances: dict[Type, Type] = {}
        self._with_arguments = 0
        self._sizes: dict[int, int] = {}
        self._alive: list[Type] = []  # An `id` stands for a type only as long as that lives.

    def ground(self, type_: Type, known: Substitution, span: Span) -> Type:
        """`span` is the place to blame if the type is too large."""
        type_ = self.solver.head(type_)
        if type_.is_variable:
            return known.variables.get(type_.name) or self.solver.default(type_.name)
        if not type_.arguments and type_ in SCALARS:
            return type_
        if id(type_) not in known.done:
            ground = Type(type_.name, tuple([self.ground(argument, known, span) for argument in type_.arguments]))
            self._alive += [type_, ground]
            if self.solver.size(ground, self._sizes) > LARGEST_TYPE:
                raise too_large(span)
            declared = ground.name in self.solver.variants and ground.name not in BUILTIN_VARIANTS
            known.done[id(type_)] = self._instance(ground, span) if declared else ground
        return known.done[id(type_)]

    def _instance(self, type_: Type, span: Span) -> Type:
        if type_ not in self._instances:
            self._with_arguments += bool(type_.arguments)
            if self._with_arguments > MOST_VARIANTS:
                message = f"`{type_.name}` and other declared types are needed at more than {MOST_VARIANTS:,} types"
                raise Error("type", message, span, "each choice of a type's arguments is a copy of its declaration")
            variant = self.solver.variants[type_.name]
            own = self._instances[type_] = Type(self._names.fresh(stem_of(type_))) if type_.arguments else type_
            known = Substitution(dict(zip(variant.parameters, type_.arguments, strict=True)))
            self.variants[own.name] = Variant(variant.map_fields(lambda f: self.ground(f, known, span)).constructors)
        return self._instances[type_]
