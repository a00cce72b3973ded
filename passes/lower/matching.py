"""The code of a pattern match, for `anf`.

Takes the decision tree of `lang/infer/patterns.py`. Leaves matches of one constructor, and chains of `if` for literals.

    match x with Some 0 -> a | _ -> b    becomes    match x with Some n -> if n = 0 then a else b | _ -> b
"""

from collections.abc import Callable

from nablam.lang.core import Atom, Const, Match, Var
from nablam.lang.infer.patterns import ROOT, Decision, Leaf, Place, Switch, Test, leaves
from nablam.lang.parse import syntax as s
from nablam.lang.rewrite import Build, Builder
from nablam.lang.types import Type
from nablam.passes.lower.represent import Representation

# A tuple that is only taken apart is never built: until it is needed whole, it is the list of its parts.
Value = Atom | list["Value"]

# Emits the code of a case, given the values of its variables and the code for a guard that fails.
Chosen = Callable[[s.Case, dict[Var, Atom], Build], Atom]


def whole(code: Builder, value: Value) -> Atom:
    return code.pack([whole(code, part) for part in value]) if isinstance(value, list) else value


def _passes(code: Builder, scrutinee: Atom, test: Test) -> Atom:
    if not isinstance(test, range):
        return scrutinee if test is True else code.prim("=", scrutinee, Const(test))
    if len(test) == 1:
        return code.prim("=", scrutinee, Const(test.start))
    above = code.prim(">=", scrutinee, Const(test.start))
    return code.branch(above, lambda: code.prim("<=", scrutinee, Const(test[-1])), lambda: Const(False))


def emit_match(
    code: Builder, types: Representation, tree: Decision, value: Value, result: Type, chosen: Chosen, unmatched: Build
) -> Atom:
    """Emit the tests of `tree` on `value`. Each part is fetched where it is first needed."""
    names = {place: variable.name for leaf in leaves(tree) for variable, place in leaf.bindings}
    known: dict[Place, Value] = {ROOT: value}  # The parts that have been fetched on the way to this test.

    def at(place: Place) -> Value:
        if place not in known:
            assert place.parent
            parent = at(place.parent)
            if isinstance(parent, list):
                known[place] = parent[place.index]
            elif parent.type.name == "array":
                known[place] = code.named(names.get(place, ""), lambda: code.prim(".()", parent, Const(place.index)))
            else:
                known[place] = code.field(parent, place.index, names.get(place, ""))
        return known[place]

    def emit(decision: Decision) -> Atom:
        if decision is None:
            return unmatched()
        if isinstance(decision, Leaf):
            atoms = {variable: whole(code, at(place)) for variable, place in decision.bindings}
            return chosen(decision.case, atoms, later(decision.otherwise))
        scrutinee = whole(code, at(decision.place))
        if scrutinee.type.name in types.declared:
            return by_tag(scrutinee, decision)
        if scrutinee.type.name == "array":
            scrutinee = code.prim("Array.length", scrutinee)
        return in_turn(scrutinee, list(decision.branches.items())[::-1])

    def later(decision: Decision, *parts: tuple[Place, Value]) -> Build:
        """What a branch is given or fetches is not known outside it."""

        def build() -> Atom:
            before = len(known)
            known.update(parts)
            atom = emit(decision)
            while len(known) > before:
                known.popitem()
            return atom

        return build

    def by_tag(scrutinee: Atom, switch: Switch) -> Atom:
        tags, blocks = tuple([tag if isinstance(tag, int) else None for tag in switch.branches]), []
        for tag in tags:
            held = () if tag is None else types.variant(scrutinee.type.name).fields(scrutinee.type, tag)
            argument = Place(switch.place, tag)
            places = [argument] if len(held) == 1 else [Place(argument, None, i) for i in range(len(held))]
            fields = [Var(names.get(place, ""), type_) for place, type_ in zip(places, held, strict=True)]
            parts: Value = fields[0] if len(fields) == 1 else [*fields]
            blocks.append(code.build(later(switch.branches[tag], (argument, parts)), fields))
        return code.emit(Match(tags), [scrutinee], result, blocks)

    def in_turn(scrutinee: Atom, untried: list[tuple[Test, Decision]]) -> Atom:
        """The next test to try is the last of `untried`. The one that is left at the end cannot fail."""
        test, branch = untried.pop()
        if not untried:
            return emit(branch)
        return code.branch(_passes(code, scrutinee, test), later(branch), lambda: in_turn(scrutinee, untried))

    return emit(tree)
