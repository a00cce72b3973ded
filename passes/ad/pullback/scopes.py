"""A block together with its reversal, and the slots in which the one saves values for the other."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Block, Const, Var
from nablam.lang.rewrite import Build, Builder, Rewriter
from nablam.lang.types import FLOAT, UNIT, Type
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.layout import Leaf
from nablam.passes.ad.pullback.places import Places

_BLANKS: dict[str, c.Scalar] = {"int": 0, "float": 0.0, "bool": False, "string": "", "unit": None}
_SOME = 1


class Scope(NamedTuple):
    """`backward` takes the saved values, the given parameters and the seeds, and binds the `outputs`.

    The seeds are the adjoint of the block's result, and the outputs what the block adds to those of outer variables.
    """

    forward: Block
    saved: list[Var]
    seeds: Sequence[Var]
    backward: Block
    outputs: dict[Leaf, Atom]

    @property
    def has_work(self) -> bool:
        return bool(self.outputs or self.backward.bindings)


class Scopes(Places):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self.gates: dict[Atom, Atom] = {}  # For an adjoint, a slope at a kink. Where that is zero, so is the adjoint.

    def scope(
        self, body: Build, parameters: Sequence[Var], given: Collection[Var] | None, results: Sequence[Leaf]
    ) -> Scope:
        """Both passes of `body`, whose value has the leaves `results`. `given` is as for `complete`."""
        if self.steps is None and given is not None:
            return Scope(self.build(body, parameters), [], (), Block((), (), NOTHING), {})
        outer, self.steps = self.steps, []
        scope = self.close(Builder.build(self, body, parameters), given, results)  # Nothing is trimmed yet.
        self.steps = outer
        return scope

    def close(self, forward: Block, given: Collection[Var] | None, results: Sequence[Leaf]) -> Scope:
        """Run the steps that `forward` has left, last first."""

        def backward() -> Atom:
            self.give(results, seeds)
            for self.span, step in reversed(steps or ()):
                step()
            return self.emit(c.MakeTuple(), self.adjoints.values(), UNIT)  # Only to mark these as used.

        seeds = [Var("d_y", FLOAT) for _ in results]
        steps, outer, self.steps, self.adjoints = self.steps, self.adjoints, None, {}
        block, saved = self.complete(forward, self.build(backward), given)
        outputs, self.steps, self.adjoints = self.adjoints, steps, outer
        parameters = (*saved, *(given or ()), *seeds)
        return Scope(forward, saved, seeds, Block(parameters, block.bindings[:-1], NOTHING), outputs)

    def resume(self, scope: Scope) -> Atom:
        """Emit a scope's forward pass."""
        self.bindings += scope.forward.bindings
        return scope.forward.result

    def replay(self, scope: Scope, arguments: Sequence[Atom]) -> dict[Leaf, Atom]:
        """Emit a copy of a scope's backward pass, and give its outputs."""
        copier = Rewriter()
        copier.bindings = self.bindings
        copier.inline(scope.backward, arguments)
        return {leaf: copier.atom(output) for leaf, output in scope.outputs.items()}

    # ---- Slots ----

    def blank(self, type_: Type) -> Callable[[], Atom] | None:
        """A way to make some value of a type, to stand where a saved one is not yet or never will be."""
        parts, variant = [self.blank(part) for part in type_.arguments], self.layout.variants.get(type_.name)
        bare = [tag for tag, each in enumerate(variant.constructors) if not each.fields] if variant else []
        if type_.name == "array" or bare:
            return lambda: self.emit(c.Construct(bare[0]) if bare else c.MakeArray(), (), type_)
        if type_.name in ("*", "ref") and all(parts):
            make = self.pack if type_.name == "*" else lambda items: self.prim("ref", *items)
            return lambda: make([part() for part in parts if part])
        return (lambda: Const(_BLANKS[type_.name])) if type_.name in _BLANKS else None

    def slot(self, value: Var) -> Type:
        """The type in which a value is saved: its own if that has a blank, else an option."""
        return value.type if self.blank(value.type) else Type("option", (value.type,))

    def fill(self, slot: Type, value: Atom | None) -> Atom:
        if value is None and (blank := self.blank(slot)):
            return blank()
        assert value
        return value if value.type == slot else self.construct(slot, _SOME, value)

    def open(self, held: Atom, value: Var) -> Atom:
        def case(tag: int, fields: Sequence[Var]) -> Atom:
            return fields[0] if tag == _SOME else self.fail("the forward pass has not saved this", value.type)

        return held if held.type == value.type else self.cases(held, self.layout.variants, case)
