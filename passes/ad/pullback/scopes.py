"""A block together with its reversal, and the slots in which the one saves values for the other."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Block, Const, Var
from nablam.lang.rewrite import Build, Builder, Rewriter
from nablam.lang.types import FLOAT, UNIT, Type
from nablam.passes.ad.pullback.places import Amounts, Leaf, Places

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

    def name_of(self, value: Var) -> str:
        """What to call a saved value: `sin_x`, if it is a temporary."""
        match next((binding for binding in self.forward.bindings if binding.target is value), None):
            case c.Binding(Var(""), c.Prim(name), (operand, *_)) if name.isidentifier():
                return f"{name}_{getattr(operand, 'name', '') or 'y'}"
        return value.name or "saved"


class Scopes(Places):
    def scope(
        self, body: Build, parameters: Sequence[Var], result: Atom, width: int, given: Collection[Var] | None
    ) -> Scope:
        """Both passes of `body`, which rewrites code whose value is `result`, with an adjoint of this width."""
        if self.steps is None and given is not None:
            return Scope(self.build(body, parameters), [], (), Block((), (), NOTHING), {})
        outer, self.steps = self.steps, []
        scope = self.close(Builder.build(self, body, parameters), [result], [width], given)
        self.steps = outer
        return scope

    def close(
        self, forward: Block, results: Sequence[Atom], widths: Sequence[int], given: Collection[Var] | None
    ) -> Scope:
        """Run the steps that `forward` has left, last first."""

        def backward() -> Atom:
            self.share(results, widths, seeds)
            for self.span, step in reversed(steps or ()):
                step()
            return self.emit(c.MakeTuple(), self.adjoints.values(), UNIT)  # Only to mark these as used.

        seeds = [Var("d_y", FLOAT) for _ in range(sum(widths))]
        steps, outer, self.steps, self.adjoints = self.steps, self.adjoints, None, {}
        block, saved = self.residuals.complete(forward, self.build(backward), given)
        outputs, self.steps, self.adjoints = self.adjoints, steps, outer
        return Scope(
            forward, saved, seeds, Block((*saved, *(given or ()), *seeds), block.bindings[:-1], NOTHING), outputs
        )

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

    def pass_on(self, leaves: Collection[Leaf], amounts: Amounts) -> None:
        for (variable, k), amount in zip(leaves, amounts, strict=True):
            self.give(variable, [amount], k)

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
