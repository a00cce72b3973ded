"""The variables of a printed stage. A value that is only taken apart has no name: a pattern binds its parts."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.nouns import LONGEST_PREFIX, of_type
from nablam.lang.parse import syntax as s
from nablam.lang.records import field_taken
from nablam.lang.show.declarations import as_printed, is_written_as_record
from nablam.lang.types import CONS, NIL, UNIT, Type


class Patterns:
    """`binders` has the variable of the syntax tree for each variable and function so far."""

    def __init__(self, program: c.Program) -> None:
        self.variants, self.declared = as_printed(program.variants), program.variants
        self.uses = Counter(variable for variable in c.uses(*program.bodies) if variable.type != UNIT)
        self.binders: dict[c.Var | c.Function, c.Var] = {}
        self.stems: dict[c.Atom, str] = {}  # For a temporary, in case it needs a name.
        self.aliases: dict[c.Atom, c.Atom] = {}  # For the value of a match that only unpacks.
        self.opened: dict[c.Atom, s.Term] = {}

    def name(self, named: c.Var | c.Function, stem: str = "") -> s.Name:
        if named not in self.binders:
            self.binders[named] = c.Var(named.name or stem, named.type)
        return s.Name(named.name, self.binders[named], type=named.type)

    def word(self, atom: c.Atom) -> str:
        return (atom.name or self.stems.get(atom, "")) if isinstance(atom, c.Var) else ""

    def pattern(self, variable: c.Var, stem: str = "") -> s.Term:
        if variable in self.opened:
            return self.opened[variable]
        return self.name(variable, stem) if self.uses[variable] else s.Wildcard(type=variable.type)

    def only_unpacks(self, binding: c.Binding) -> bool:
        """Whether this is a match on a type of one constructor, which a `let` says more briefly."""
        lone = (
            binding.operator == c.Match((0,)) and len(self.variants[binding.arguments[0].type.name].constructors) == 1
        )
        return lone and not self.label_taken(binding)

    def label_taken(self, binding: c.Binding) -> str:
        """For a match that only gives one field of a record, its label."""
        index = field_taken(binding)
        variant = None if index is None else self.variants[binding.arguments[0].type.name]
        return variant.constructors[0].labels[index or 0] if variant and is_written_as_record(variant) else ""

    def as_field(self, match: c.Binding) -> c.Binding | None:
        """A match on a record that uses one field, as the taking of that field."""
        fields = match.blocks[0].parameters
        used = [field for field in fields if self.uses[field]]
        if len(used) == 1 and is_written_as_record(self.variants[match.arguments[0].type.name]):
            return evolve(match, target=used[0], blocks=(c.Block(fields, (), used[0]),))
        return None

    def splice(self, block: c.Block, bindings: list[c.Binding]) -> c.Atom:
        """Add a block to `bindings`, and the block of each match that only unpacks after it. Gives the result."""
        for binding in block.bindings:
            bindings.append(binding)
            if self.only_unpacks(binding):
                bindings[-1] = self.as_field(binding) or binding
                (inner,), target = binding.blocks, binding.target
                result = self.aliases[target] = self.splice(inner, bindings)
                if isinstance(result, c.Var) and result.type != UNIT:
                    self.uses[result] += self.uses[target] - 1
                    if target.name and result in inner.parameters:
                        self.binders[result] = c.Var(target.name, target.type)
        return self.aliases.get(block.result, block.result)

    def open_up(self, parameters: Sequence[c.Var], bindings: Sequence[c.Binding]) -> list[c.Binding]:
        """The bindings without those that take apart a variable that has no other use."""
        local: list[c.Var] = [*parameters]
        takers: dict[c.Atom, list[c.Binding]] = {}
        for binding in bindings:
            if isinstance(binding.operator, c.Field) or self.only_unpacks(binding):
                takers.setdefault(binding.arguments[0], []).append(binding)
                local += binding.blocks[0].parameters if binding.blocks else [binding.target]
            elif binding.arguments or binding.blocks:
                local.append(binding.target)
        dropped: set[c.Binding] = set()
        for whole in reversed(local):  # The parts of a part come first.
            taking = takers.get(whole, [])
            if taking and len({binding.operator for binding in taking}) == self.uses[whole]:
                fields = {b.operator.index: b.target for b in taking if isinstance(b.operator, c.Field)}
                pattern = self.tuple_pattern(whole, fields, True) if fields else self.constructor_pattern(taking[0])
                self.opened[whole] = evolve(pattern, type=whole.type)
                dropped.update(taking)
        return [binding for binding in bindings if binding not in dropped]

    def captures(self, type_: Type, tag: int | None) -> Sequence[str]:
        """Stems for the fields of a constructor."""
        if tag is None:
            return ()
        constructor = self.declared[type_.name].constructors[tag]
        if type_.name == "list":
            return ["head", "tail"][: len(constructor.fields)]
        return constructor.labels or [of_type(field) for field in self.declared[type_.name].fields(type_, tag)]

    def constructor_pattern(self, match: c.Binding) -> s.Term:
        whole, fields = match.arguments[0], match.blocks[0].parameters
        return self.construct(whole.type, 0, list(map(self.pattern, fields, self.captures(whole.type, 0))))

    def tuple_pattern(self, whole: c.Atom, targets: dict[int, c.Var], opened: bool = False) -> s.Term:
        """A field that has no name is called after the whole. Once that is `opened`, its own name is free."""
        parts, word = whole.type.arguments, self.word(whole)
        prefix = f"{word}_" if 0 < len(word) <= LONGEST_PREFIX and word != of_type(whole.type) else ""
        stems = [prefix + each for each in (["first", "second"] if len(parts) == 2 else map(of_type, parts))]
        if len(parts) == 2 and 0 in targets and (value := targets[0].name).endswith("_value"):
            stem = value.removesuffix("_value")  # This is an active float, whose other half is its derivative.
            for index, target in targets.items():
                self.binders.setdefault(target, c.Var(f"d_{stem}" if index else stem if opened else value, target.type))
        return s.Tuple(
            tuple([self.pattern(targets[i], stem) if i in targets else s.Wildcard() for i, stem in enumerate(stems)])
        )

    def construct(self, type_: Type, tag: int, fields: Sequence[s.Term]) -> s.Term:
        if type_.name == "list" and tag == NIL:
            return s.List(())
        if type_.name == "list" and tag == CONS and isinstance(fields[1], s.List):
            return s.List((fields[0], *fields[1].items))
        variant = self.variants[type_.name]
        argument = s.Tuple(tuple(fields)) if len(fields) > 1 else fields[0] if fields else None
        if labels := variant.constructors[tag].labels:
            given = {
                label: item for label, item in zip(labels, fields, strict=True) if not isinstance(item, s.Wildcard)
            }
            argument = (
                s.Record(tuple(given), tuple(given.values()), open=len(given) < len(labels)) if given else s.Wildcard()
            )
            if is_written_as_record(variant):
                return argument
        return s.Construct(variant.constructors[tag].name, argument, tag)
