"""What each value of a marked loop is when its turns run side by side, and where the lanes must agree.

A tuple is followed word by word. An array that a turn makes has one length for all lanes, and a vector for an item.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.effects import allocates, is_pure, never_returns, reads, writes
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.sums import accumulations, summed_states
from nablam.lang.turns import Use, array_uses, clashes
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type
from nablam.runtime.native.lanes.arithmetic import EXACT
from nablam.runtime.native.layout import leaves

NUMBERS = (FLOAT, INT, BOOL, UNIT)
LARGEST_WIDE = 600  # Bindings in a turn.
LARGEST_DELAYED = 40  # A longer turn has other work to do while a load waits.
DIVISIONS = (c.Prim("/"), c.Prim("mod"))


class Unfit(Exception):
    """The loop has something that vector code cannot do."""


class Pace(Enum):
    SAME = "the same in all lanes"
    COUNTING = "an int that goes up by one from lane to lane"
    VARYING = "anything"


class Local:
    """Arrays that a turn makes and that may meet. `depth` counts the divergent branches around where they are made."""

    def __init__(self, words: int, depth: int) -> None:
        self.items: list[Kind | None] = [None] * words
        self.depth, self.is_copy, self._parent = depth, False, self

    @property
    def root(self) -> "Local":
        return self if self._parent is self else self._parent.root

    def merge_into(self, other: "Local") -> None:
        self._parent, other.depth, other.is_copy = other, min(self.depth, other.depth), self.is_copy or other.is_copy


Kind = Pace | Local
Kinds = list[Kind]


def lanes_of(binding: Binding) -> str:
    return binding.operator.lanes if isinstance(binding.operator, c.Loop | c.Generate) else ""


def words(type_: Type) -> list[Type]:
    return [leaf for _, leaf in leaves(type_)]


def is_flat(type_: Type) -> bool:
    return type_.name == "array" and all(word in (FLOAT, INT) for word in words(type_.arguments[0]))


def is_function(binding: Binding) -> bool:
    """Whether it calls a mathematical function."""
    operator = binding.operator
    return isinstance(operator, c.Prim) and bool(PRIMITIVES[operator.name].partials) and operator.name not in EXACT


def fails(block: Block) -> bool:
    return bool(block.bindings) and never_returns(block.bindings[-1].operator)


def is_checked(access: Binding) -> bool:
    return not (isinstance(access.operator, c.Prim) and access.operator.in_bounds)


def part(whole: Type, index: int) -> slice:
    """Which of the words of a tuple are those of one component."""
    start = sum(len(words(earlier)) for earlier in whole.arguments[:index])
    return slice(start, start + len(words(whole.arguments[index])))


def _fields_first(turn: Block) -> Block:
    """A tuple is taken apart at once, so that a row in it is there before the turn is too far on to copy it."""
    places: dict[Atom, int] = {}
    for place, binding in enumerate(turn.bindings):
        is_field = isinstance(binding.operator, c.Field)
        places[binding.target] = places.get(binding.arguments[0], place) if is_field else place
    return Block(turn.parameters, tuple(sorted(turn.bindings, key=lambda b: places[b.target])), turn.result)


class Plan:
    """The `kinds` of the words of each variable, by going over the turn until they settle.

    `copied` rows are read so often that they are first made local. So are those that are only `summed` into, and
    they go back as the turn ends. The lanes must have `agreed` on a length, on the
    turns of a loop, or on a branch that gives a local array. A `divergent` branch runs both ways, under masks. Until
    the turn first adds to a shared sum, the plain loop can take over at any time; `late` is what comes after that. Each
    pair of arrays in `apart` must be two.

    A `wide` loop takes several vectors of turns at once. `columns` has, for an inner loop, the shared sums whose terms
    can wait until there are enough to add side by side. The terms of `delayed` sums wait for a strip of turns.
    """

    def __init__(self, loop: Binding) -> None:
        self.turn, self.loop = _fields_first(*loop.blocks), loop
        self.loose, self.apart = lanes_of(loop).startswith("loose"), list[tuple[Atom, Atom]]()
        if lanes_of(loop).endswith("if apart"):
            given = set(c.free(self.turn))
            uses: dict[Atom, Use] = {array: use for array, use in array_uses(self.turn).items() if array in given}
            self.apart = [(a, b) for a, b in clashes(uses, self.loose) if a is not b]
        self.index, self.states = self.turn.parameters[0], summed_states(self.turn)
        self.sums, self.state_steps = accumulations(self.turn), {b for steps, _ in self.states.values() for b in steps}
        if len(self.states) < len(self.turn.parameters) - 1 or any(s.type not in (FLOAT, INT) for s in self.states):
            raise Unfit
        self.state_steps |= {b for b in self.turn.bindings if self.states and b.target is self.turn.result}
        self._summing = {b: each for each in self.sums.values() for b in (each.read, *each.steps)}
        nested = [b for outer in c.walk(self.turn) if c.is_loop(outer) for b in c.walk(*outer.blocks)]
        self._read_in_loops = {b.arguments[0] for b in nested if reads(b.operator) and b not in self._summing}
        adding = Counter(b.arguments[0] for b in self._summing if reads(b.operator))
        self.summed = {b.arguments[0] for b in nested if b in self.sums and b.arguments[2].type == FLOAT}
        mentions = Counter[Atom](c.uses(self.turn))
        self.summed = {row for row in self.summed if mentions[row] == 2 * adding[row]}
        self.measured = {b.arguments[0] for b in c.walk(self.turn) if b.operator == c.Prim("Array.length")}
        self.kinds: dict[Atom, Kinds] = {self.index: [Pace.COUNTING]}
        read = [b for b in c.walk(self.turn) if reads(b.operator) and b not in self._summing]
        self._slots_read = {b.arguments[0].type for b in read if self.is_slot(b)}
        self._locals: dict[Var, Local] = {}
        self._joins: dict[Var, list[Kind | None]] = {}
        self._changes, self._shared_stores, before = 0, set[Binding](), -1
        while before != self._changes:
            before = self._changes
            self._go_over()
        innermost = [b for b in c.walk(self.turn) if c.is_loop(b) and not any(map(c.is_loop, c.walk(*b.blocks)))]
        self.columns = {b: stores for b in innermost if (stores := self._columns(b))}
        self.wide = c.size(self.turn) <= LARGEST_WIDE and any(map(self._waits, innermost))
        is_short = c.size(self.turn) <= LARGEST_DELAYED and not innermost
        self.delayed = self._overlapping() if self.loose and is_short and not self.agreed else []

    def _overlapping(self) -> list[Binding]:
        """All but one of the sums `a.(i + k) <- a.(i + k) + x`, as in the adjoint of a stencil.

        A load waits for a recent store of a vector that it overlaps. A sum at the index i may be read, and so stays.
        """
        runs = [
            store
            for store in filter(self.is_shared_sum, self.turn.bindings)
            if [*map(self.of, store.arguments[:2])] == [[Pace.SAME], [Pace.COUNTING]]
            and store.arguments[2].type == FLOAT
        ]
        arrays, indices = ({store.arguments[k] for store in runs} for k in range(2))
        if len(arrays) > len(indices):  # Some go to different arrays at one index, so these are hardly slices of one.
            return []
        shifted = [store for store in runs if not self.is_slot(store)]
        return shifted[len(shifted) == len(runs) :]

    def _columns(self, loop: Binding) -> list[Binding]:
        """The exact shared sums `a.(j) <- a.(j) + x` of a loop up through j."""
        (turn,), found = loop.blocks, []
        if self.loose or not isinstance(loop.operator, c.Loop) or loop.operator.step < 0:
            return []
        for store in filter(self.is_shared_sum, turn.bindings):
            array, index, value = store.arguments
            same = self.of(array) == self.of(index) == [Pace.SAME] and array in c.free(turn)
            if same and index is turn.parameters[0] and value.type == FLOAT and len(self.sums[store].addends) == 1:
                found.append(store)
        return found

    def _waits(self, loop: Binding) -> bool:
        """Whether one vector would spend an inner loop of plain arithmetic waiting, or adding up its own lanes."""
        (turn,), inside = loop.blocks, list(c.walk(*loop.blocks))
        if loop in self.agreed or any(b.blocks or is_function(b) for b in inside):
            return False
        carries = any(state.type == FLOAT and self.of(state) == [Pace.VARYING] for state in turn.parameters)
        return carries or any(map(self.is_shared_sum, inside))

    def _go_over(self) -> None:
        self.copied, self.agreed, self.divergent, self.late = set[Var](), set[Binding](), set[Binding](), set[Binding]()
        self._added = self._overwritten = False
        self._depth = self._loops = 0
        result = self._block(self.turn)
        if isinstance(self.loop.operator, c.Generate):
            for kind, word in zip(result, words(self.turn.result.type), strict=True):
                if word not in NUMBERS and not (isinstance(kind, Local) and is_flat(word)):
                    raise Unfit
                if isinstance(kind, Local):
                    self._store(kind, [Pace.VARYING] * len(kind.items))

    def of(self, atom: Atom) -> Kinds:
        kinds = self.kinds.get(atom) or [Pace.SAME] * len(words(atom.type))
        return [kind.root if isinstance(kind, Local) else kind for kind in kinds]

    def items(self, array: Local, type_: Type) -> Kinds:
        """Those of an array that is always empty may be anything, and so are what suits all else."""
        found = array.root.items
        for k, word in enumerate(words(type_.arguments[0])):
            if found[k] is None and word.name == "array":
                found[k] = Local(len(words(word.arguments[0])), self._depth)
        return [kind.root if isinstance(kind, Local) else kind or Pace.SAME for kind in found]

    def is_slot(self, access: Binding) -> bool:
        return access.arguments[1:2] == (self.index,) and self.of(access.arguments[0]) == [Pace.SAME]

    def is_shared_sum(self, store: Binding) -> bool:
        return store in self.sums and not isinstance(self.of(store.arguments[0])[0], Local)

    def is_skipped(self, binding: Binding) -> bool:
        """Whether it handles a partial sum, which no lane has."""
        return binding in self.state_steps or (
            binding in self._summing and self.is_shared_sum(self._summing[binding].store)
        )

    # ---- Where values meet ----

    def _join(self, old: Kind | None, new: Kind) -> Kind:
        new = Pace.VARYING if new is Pace.COUNTING else new.root if isinstance(new, Local) else new
        old = old.root if isinstance(old, Local) else old
        if old is new or (old is Pace.VARYING and new is Pace.SAME):
            return old
        self._changes += 1
        if isinstance(old, Local) and isinstance(new, Local):
            new.merge_into(old)
            old.items = [
                item if other is None else self._join(item, other)
                for item, other in zip(old.items, new.items, strict=True)
            ]
            return old
        if old and (isinstance(old, Local) or isinstance(new, Local)):
            raise Unfit
        return new

    def _meet(self, variable: Var, kinds: Kinds) -> Kinds:
        old = self._joins.get(variable) or [None] * len(kinds)
        self.kinds[variable] = joined = [self._join(*pair) for pair in zip(old, kinds, strict=True)]
        self._joins[variable] = [*joined]
        return joined

    def _store(self, array: Local, kinds: Kinds) -> None:
        array.root.items = [self._join(*pair) for pair in zip(array.root.items, kinds, strict=True)]

    def _new(self, array: Var, items: Iterable[Kinds]) -> Kinds:
        held = words(array.type.arguments[0])
        local = self._locals.setdefault(array, Local(len(held), self._depth))
        for kinds in items:
            self._store(
                local, [Pace.VARYING if word == FLOAT else kind for word, kind in zip(held, kinds, strict=True)]
            )
        return [local.root]

    def _sized(self, binding: Binding, atoms: Sequence[Atom]) -> None:
        """The lanes must agree on a size or a number of turns. On one that follows the index they never will."""
        if any(self.of(atom) != [Pace.SAME] for atom in atoms):
            sources = [x for b in c.walk(self.turn) if b.target in atoms and is_pure(b.operator) for x in b.arguments]
            if any(self.of(atom) == [Pace.COUNTING] for atom in (*atoms, *sources)):
                raise Unfit
            self._may_leave(for_error=False)
            self.agreed.add(binding)

    def _may_leave(self, for_error: bool) -> None:
        """The plain loop will do the turn again. Sums that are added twice matter unless it must end in an error."""
        if self._overwritten or (self._added and not for_error):
            raise Unfit

    # ---- Bindings ----

    def _block(self, block: Block) -> Kinds:
        for binding in block.bindings:
            target = binding.target
            if self._added or self._overwritten:
                self.late.add(binding)
            if not self.is_skipped(binding):
                self.kinds[target] = self._binding(binding)
            is_row = self.of(target) == [Pace.VARYING] and is_flat(target.type)
            is_row = is_row and (target in self._read_in_loops or target in self.summed)
            if is_row and not (self._loops or self._depth or binding in self.late or binding.blocks):
                self.copied.add(target)
                self.kinds[target] = self._new(target, [[Pace.VARYING] * len(words(target.type.arguments[0]))])
                self._locals[target].root.is_copy = target not in self.summed
        return self.of(block.result)

    def _binding(self, binding: Binding) -> Kinds:
        target, arguments = binding.target, binding.arguments
        match binding.operator:
            case c.MakeTuple():
                return [kind for argument in arguments for kind in self.of(argument)]
            case c.Field(index):
                return self.of(arguments[0])[part(arguments[0].type, index)]
            case c.MakeArray() if len(arguments) <= 64:
                return self._new(target, map(self.of, arguments))
            case c.Prim("Array.make"):
                self._sized(binding, arguments[:1])
                self._may_leave(for_error=True)
                return self._new(target, [self.of(arguments[1])])
            case c.Prim() if reads(binding.operator) or writes(binding.operator):
                return self._access(binding)
            case c.Prim("Array.length") if self.of(arguments[0]) == [Pace.VARYING]:
                if binding in self.late:
                    return [Pace.VARYING]
                self.agreed.add(binding)
                return [Pace.SAME]
            case c.Prim("Array.length"):
                return [Pace.SAME]
            case c.Prim(name):
                return [self._arithmetic(binding, name)]
            case c.If():
                return self._branch(binding)
            case c.Loop() | c.Generate():
                return self._loop(binding)
        raise Unfit

    def _arithmetic(self, binding: Binding, name: str) -> Pace:
        paces = [kind for argument in binding.arguments for kind in self.of(argument)]
        if not PRIMITIVES[name].c or any(atom.type not in NUMBERS for atom in (binding.target, *binding.arguments)):
            raise Unfit
        if binding.operator in DIVISIONS or name == "int_of_float":
            self._may_leave(for_error=True)
        elif not is_pure(binding.operator):
            raise Unfit
        if all(pace is Pace.SAME for pace in paces):
            return Pace.SAME
        shifts = paces == [Pace.COUNTING, Pace.SAME] and name in ("+", "-")
        return Pace.COUNTING if shifts or (paces == [Pace.SAME, Pace.COUNTING] and name == "+") else Pace.VARYING

    def _access(self, binding: Binding) -> Kinds:
        array, *_ = arguments = binding.arguments
        (kind,), held = self.of(array), words(array.type.arguments[0])
        if array.type.name != "array":
            if writes(binding.operator) or kind is not Pace.SAME:
                raise Unfit
            return [Pace.SAME] * len(held)
        together = self.of(arguments[1]) == [Pace.SAME]
        if is_checked(binding) or (binding in self.sums and is_checked(self.sums[binding].read)):
            self._may_leave(for_error=True)
        if isinstance(kind, Local):
            if writes(binding.operator):
                self._store(kind, self.of(arguments[2]))
                if not together or self._depth > kind.root.depth:
                    self._store(kind, [Pace.VARYING] * len(held))
            if (writes(binding.operator) and kind.root.is_copy) or not (together or is_flat(array.type)):
                raise Unfit
            if not together:
                self._store(kind, [Pace.VARYING] * len(held))
            return self.items(kind, array.type) if reads(binding.operator) else [Pace.SAME]
        if reads(binding.operator):
            return [Pace.SAME if together and kind is Pace.SAME else Pace.VARYING] * len(held)
        if binding not in self.sums and not (self.is_slot(binding) and all(word in NUMBERS for word in held)):
            raise Unfit
        self._changes += binding not in self._shared_stores
        self._shared_stores.add(binding)
        self._after(binding)
        return [Pace.SAME]

    def _after(self, store: Binding) -> None:
        """What a store to shared memory means for a turn that is done again."""
        assert isinstance(store.operator, c.Prim)
        if self.is_slot(store) and store.operator.purpose not in ("tape", "item"):
            self._overwritten |= store.arguments[0].type in self._slots_read
        self._added |= store in self.sums

    def _branch(self, binding: Binding) -> Kinds:
        arms = [arm for arm in binding.blocks if not fails(arm)]
        if len(arms) < 2:
            self._may_leave(for_error=True)
            if not arms:
                raise Unfit
            return self._block(arms[0])
        diverges = self.of(binding.arguments[0]) != [Pace.SAME]
        inner = [b.operator for b in c.walk(*arms)]
        if diverges and any(word.name == "array" for word in words(binding.target.type)) and any(map(allocates, inner)):
            self._may_leave(for_error=False)
            self.agreed.add(binding)
            diverges = False
        self._depth += diverges
        for arm in arms:
            kinds = self._meet(binding.target, self._block(arm))
        self._depth -= diverges
        if diverges:
            self.divergent.add(binding)
            held = words(binding.target.type)
            kinds = self._meet(binding.target, [Pace.SAME if word == UNIT else Pace.VARYING for word in held])
        return kinds

    def _loop(self, binding: Binding) -> Kinds:
        (turn,), target, arguments = binding.blocks, binding.target, binding.arguments
        self._sized(binding, arguments[:2])
        if isinstance(binding.operator, c.Generate):
            self._may_leave(for_error=True)
        elif self.of(arguments[0]) != [Pace.SAME]:
            self.kinds[turn.parameters[0]] = [Pace.VARYING]
        for store in self._shared_stores.intersection(
            c.walk(turn)
        ):  # A later turn comes after an earlier one's stores.
            self._after(store)
        if len(arguments) > 2:
            kinds = self._meet(target, [kind for initial in arguments[2:] for kind in self.of(initial)])
            for k, state in enumerate(turn.parameters[1:]):
                self.kinds[state] = kinds[part(target.type, k)] if len(arguments) > 3 else kinds
            if self._added and any(isinstance(kind, Local) for kind in kinds):
                raise Unfit  # It could fill the memory, with no way to leave.
        self._loops += 1
        result = self._block(turn)
        self._loops -= 1
        return self._new(target, [result]) if isinstance(binding.operator, c.Generate) else self._meet(target, result)

    def sums_first(self, turn: Block) -> Block:
        """An inner turn in which a shared sum takes its terms once they are there, which frees their registers."""
        bindings = list(turn.bindings)
        for store in [
            b for b in bindings if self.is_shared_sum(b) and not (is_checked(b) or is_checked(self.sums[b].read))
        ]:
            needs = {*store.arguments[:2], *[addend.amount for addend in self.sums[store].addends]}
            earlier = bindings[: bindings.index(store)]
            waits = [k for k, b in enumerate(earlier, 1) if b.target in needs or b.blocks or self.is_shared_sum(b)]
            bindings.insert(max(waits, default=0), bindings.pop(len(earlier)))
        return Block(turn.parameters, tuple(bindings), turn.result)

    def keeps_arrays(self, loop: Binding) -> bool:
        """Whether an array that a turn of this inner loop makes may outlive that turn."""
        stored = [b.arguments[-1] for b in c.walk(*loop.blocks) if writes(b.operator)]
        return any(isinstance(kind, Local) for atom in (loop.blocks[0].result, *stored) for kind in self.of(atom))
