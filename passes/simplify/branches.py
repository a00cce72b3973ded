"""Branches: one whose way is known goes, and so does one whose arms agree. A check becomes a line of its own.

let n = if a = b then a else failwith "…" in f n    becomes    if a <> b then failwith "…"; f a
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Var
from nablam.lang.effects import is_pure, never_returns
from nablam.lang.primitives import NEGATED
from nablam.lang.records import field_taken
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type
from nablam.passes.simplify.hoist import common_work
from nablam.passes.simplify.same import fingerprint

if TYPE_CHECKING:
    from nablam.passes.simplify.inline import Inliner

MOST_COMPARED = 24  # Bindings in an arm that may agree with the others.
_TRUTH, _TAG, _FIELD = "truth", "tag", "field"


def conditional(inliner: "Inliner", binding: Binding, name: str) -> Atom:
    (test,), known = inliner.arguments(binding), inliner.available
    if isinstance(truth := known.find(_TRUTH, [test]) or test, Const):
        return inliner.splice(binding.blocks[0 if truth.value else 1], (), name)

    def learn(holds: bool, _: Sequence[Var] = ()) -> None:
        known.add(_TRUTH, [test], Const(holds))

    for side, (failing, other) in enumerate([binding.blocks, binding.blocks[::-1]]):
        # A call in the other arm may be that of a loop, whose test must stay as it is.
        if inliner.is_whole and inliner.will_fail(failing) and not (fails(other) or any(c.tail_calls(other))):
            arm = ended(inliner.block_knowing(failing, partial(learn, not side)), UNIT)
            inliner.emit(c.If(), [_negated(inliner, test) if side else test], UNIT, [arm, Block((), (), NOTHING)])
            learn(bool(side))
            match inliner.made.get(test):
                case Binding(operator=c.Prim(sign), arguments=[a, b]) if sign == ("<>", "=")[side] and a.type == INT:
                    inliner.ranges.learn_equal(a, b)
            return inliner.splice(other, (), name)
    if not inliner.differentiates:
        inliner.inline(Block((), tuple(common_work(*binding.blocks)), NOTHING), ())
    arms = [inliner.block_knowing(block, partial(learn, not side)) for side, block in enumerate(binding.blocks)]
    match arms:
        case [Block(_, (), Const(True)), Block(_, (), Const(False))]:
            return test
    return _chosen(inliner, binding, test, arms, name)


def cases(inliner: "Inliner", binding: Binding, tags: Sequence[int | None], name: str) -> Atom:
    (whole,), known, taken = inliner.arguments(binding), inliner.available, field_taken(binding)
    if taken is not None and (found := known.find((_FIELD, taken), [whole])):
        return found
    if isinstance(tag := known.find(_TAG, [whole]), Const):
        arm = binding.blocks[tags.index(tag.value) if isinstance(tag.value, int) and tag.value in tags else -1]
        fields = [known.find((_FIELD, index), [whole]) for index in range(len(arm.parameters))]
        return inliner.splice(arm, list(filter(None, fields)), name)
    arms = [
        inliner.block_knowing(block, partial(learn_case, inliner, whole, each))
        for each, block in zip(tags, binding.blocks, strict=True)
    ]
    result = _chosen(inliner, binding, whole, arms, name)
    if taken is not None:
        known.add((_FIELD, taken), [whole], result)
    return result


def learn_case(inliner: "Inliner", whole: Atom, tag: int | None, fields: Sequence[Atom]) -> None:
    if tag is not None:
        inliner.available.add(_TAG, [whole], Const(tag))
        for index, field in enumerate(fields):
            inliner.available.add((_FIELD, index), [whole], field)


def _chosen(inliner: "Inliner", binding: Binding, subject: Atom, arms: Sequence[Block], name: str) -> Atom:
    first = arms[0]
    if all(len(arm.bindings) == len(first.bindings) <= MOST_COMPARED for arm in arms) and _agree(arms):
        inliner.bindings += first.bindings
        return first.result
    return inliner.emit(binding.operator, [subject], binding.target.type, arms, name)


def _agree(arms: Sequence[Block]) -> bool:
    """The fields that an arm uses are its own, so that it differs from the others."""
    if any(binding.blocks for arm in arms for binding in arm.bindings):
        return False

    def has_place(binding: Binding) -> bool:
        return not is_pure(binding.operator) or binding.target.type == FLOAT

    prints = {fingerprint(Block((), arm.bindings, arm.result), has_place) for arm in arms}
    return len(prints) == 1 and set(arms[0].parameters).isdisjoint(c.uses(arms[0]))


def fails(block: Block) -> bool:
    return any(never_returns(binding.operator) for binding in block.bindings)


def ended(block: Block, type_: Type) -> Block:
    """A block that fails, without what would come afterwards, as one of any type."""
    count, last = next((at, b) for at, b in enumerate(block.bindings) if never_returns(b.operator))
    last = evolve(last, target=Var("", type_))
    return Block(block.parameters, (*block.bindings[:count], last), last.target)


def _negated(inliner: "Inliner", test: Atom) -> Atom:
    """With a nan, `a < b` and `a >= b` are both false."""
    match inliner.made.get(test):
        case Binding(operator=c.Prim("not"), arguments=[inner]):
            return inner
        case Binding(operator=c.Prim(sign), arguments=[a, b]) if sign in NEGATED and a.type != FLOAT:
            return inliner.operation(c.Prim(NEGATED[sign]), [a, b], BOOL)
    return inliner.operation(c.Prim("not"), [test], BOOL)
