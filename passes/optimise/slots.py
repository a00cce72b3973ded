"""Slots, the items `a.(i)` that belong to the turn i of a loop: their checks, their reads, and arrays of dead ones."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Var
from nablam.lang.effects import reads, writes
from nablam.lang.rewrite import Builder
from nablam.passes.optimise.footprints import Footprints, is_slot, purpose
from nablam.passes.optimise.sizes import LARGEST_ARRAY, Count

NEAREST = 40  # Bindings between the making of an array and the loop that fills it.
MAKE, FILL = c.Prim("Array.make"), c.Prim(".()<-", in_bounds=True, purpose="item")


def substituted(block: Block, atoms: Mapping[Atom, Atom]) -> Block:
    """It binds the same variables, so what is known of them still holds. Those in `atoms` it binds no more."""
    bindings = [_substituted(binding, atoms) for binding in block.bindings if binding.target not in atoms]
    return Block(block.parameters, tuple(bindings), atoms.get(block.result, block.result))


def _substituted(binding: Binding, atoms: Mapping[Atom, Atom]) -> Binding:
    arguments = tuple([atoms.get(argument, argument) for argument in binding.arguments])
    blocks = tuple([substituted(block, atoms) for block in binding.blocks])
    return Binding(binding.target, binding.operator, arguments, blocks, binding.span)


def bind(code: Builder, target: Var, parts: Sequence[Atom]) -> None:
    """Bind an old variable to these parts, packed. The IR has no plain copy, and `simplify` removes this one."""
    code.add(Binding(target, c.Field(0), (code.pack([code.pack(parts), NOTHING]),), (), code.span))


def without_checks(block: Block, facts: Footprints, turns: Mapping[Atom, Count]) -> Block:
    """No slot needs a check if its array is as long as its loop. `turns` has the count for each index in scope."""
    bindings = []
    for binding in block.bindings:
        operator, index = binding.operator, binding.arguments[1:2]
        if binding.blocks:
            own: dict[Atom, Count] = (
                {binding.blocks[0].parameters[0]: count} if (count := facts.sizes.turns(binding)) else {}
            )
            blocks = tuple([without_checks(inner, facts, {**turns, **own}) for inner in binding.blocks])
            binding = evolve(binding, blocks=blocks)
        elif (
            isinstance(operator, c.Prim)
            and index
            and is_slot(binding, index[0])
            and turns.get(index[0], frozenset()) & facts.sizes.length(binding.arguments[0])
        ):
            binding = evolve(binding, operator=evolve(operator, in_bounds=True))
            facts.proven.add(binding.target)
        bindings.append(binding)
    return evolve(block, bindings=tuple(bindings))


def forwarded(turn: Block, facts: Footprints, known: Mapping[Atom, Atom]) -> Block:
    """A slot is not read again once its value is at hand. `known` has that of some arrays as the turn starts."""
    index, held, atoms, arrays = turn.parameters[0], dict(known), dict[Atom, Atom](), set[Atom]()
    for binding in turn.bindings:
        if not reads(binding.operator) and (changed := facts.of(binding).writes | facts.of(binding).adds):
            held = {array: value for array, value in held.items() if changed.isdisjoint(facts.aliases.sites(array))}
        for read in c.walk(Block((), (binding,), NOTHING)):
            if _reads_slot(read, index) and (array := atoms.get(read.arguments[0], read.arguments[0])) in held:
                atoms[read.target] = held[array]
                arrays.add(read.arguments[0])
        if is_slot(binding, index):
            array, value = binding.arguments[0], binding.arguments[2] if writes(binding.operator) else binding.target
            held[atoms.get(array, array)] = atoms.get(value, value)
    if not atoms:
        return turn
    # Their partial sums are now seen.
    facts.summing -= {b.target for b in c.walk(turn) if is_slot(b, index) and b.arguments[0] in arrays}
    return substituted(turn, atoms)


def _reads_slot(binding: Binding, index: Atom) -> bool:
    return reads(binding.operator) and is_slot(binding, index)


def filling(turn: Block, arrays: Iterable[Atom]) -> Block:
    """Where a turn only stores into its slot of one of these new arrays, the last store is the one that counts."""
    uses, stores = Counter(c.uses(turn)), dict[Atom, list[Binding]]()
    for binding in turn.bindings:
        if writes(binding.operator) and is_slot(binding, turn.parameters[0]):
            stores.setdefault(binding.arguments[0], []).append(binding)
    filled = [
        stores[array] for array in arrays if isinstance(array, Var) and len(stores.get(array, ())) == uses[array] > 0
    ]
    last = {each[-1] for each in filled if purpose(each[-1]) != "tape"}
    bindings = tuple([evolve(b, operator=FILL) if b in last else b for b in turn.bindings])
    needless: dict[Atom, Atom] = {store.target: NOTHING for each in filled for store in each[:-1]}
    return substituted(evolve(turn, bindings=bindings), needless) if filled else turn


def without_dead_arrays(body: Block, facts: Footprints) -> Block:
    """An array that is only written goes, but for the check of its size. One that a loop fills is a comprehension."""
    stores = [b for b in c.walk(body) if writes(b.operator) and not facts.own(b).fails]
    lengths = c.applications(["Array.length"], body)
    uses, idle = Counter(c.uses(body)), Counter(binding.arguments[0] for binding in (*stores, *lengths))
    dead: dict[Atom, Atom] = {
        b.target: b.arguments[0] for b in c.walk(body) if b.operator == MAKE and uses[b.target] == idle[b.target]
    }
    gone: dict[Atom, Atom] = {store.target: NOTHING for store in stores if store.arguments[0] in dead}
    for length in [length for length in lengths if length.arguments[0] in dead]:
        gone[length.target] = gone.get(size := dead[length.arguments[0]], size)
    tapes = {store.arguments[0] for store in stores if purpose(store) == "tape"}

    def swept(block: Block, tried: frozenset[Atom]) -> Block:
        code = Builder()
        for binding in block.bindings:
            code.span = binding.span
            if binding.target not in dead:
                _add(
                    code,
                    evolve(binding, blocks=tuple([swept(b, tried) for b in binding.blocks]))
                    if binding.blocks
                    else binding,
                    facts,
                )
            elif binding.target not in tapes and binding.arguments[0] not in tried and facts.own(binding).fails:
                _check_size(code, binding.arguments[0])
            if (binding.operator == MAKE and binding.target not in tapes) or binding.operator == c.Generate():
                tried |= {binding.arguments[0]}
        return evolve(block, bindings=tuple(code.bindings))

    return swept(substituted(body, gone), frozenset())


def _check_size(code: Builder, size: Atom) -> None:
    def fail() -> Atom:
        code.prim("Array.make", size, NOTHING)
        return NOTHING

    nearest = code.prim("max", Const(0), code.prim("min", size, Const(LARGEST_ARRAY)))
    code.branch(code.prim("<>", size, nearest), fail, lambda: NOTHING)


def _add(code: Builder, binding: Binding, facts: Footprints) -> None:
    """A loop takes in the making of an array that it fills, if that may come so much later."""
    turn, earlier = binding.blocks[0] if binding.operator == c.For(1) else None, code.bindings[-NEAREST:]
    for fill in [b for b in turn.bindings[::-1] if purpose(b) == "item"] if turn else ():
        array, _, item = fill.arguments
        make = next((each for each in earlier if each.target is array), None)
        if turn and make and is_slot(fill, turn.parameters[0]):
            rest, between = (
                substituted(evolve(turn, result=item), {fill.target: NOTHING}),
                earlier[earlier.index(make) + 1 :],
            )
            passes = not any(facts.of(each).must_follow(facts.of(make)) for each in between)
            if passes and make.target not in c.uses(rest, Block((), tuple(between), NOTHING)):
                del code.bindings[-1 - len(between)]
                code.add(Binding(make.target, c.Generate(), make.arguments[:1], (rest,), make.span))
                return bind(code, binding.target, ())
    code.add(binding)
