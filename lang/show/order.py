"""The order in which a block is printed: a temporary stands just before its one use, where nothing can tell.

let t = i + 1 in let u = f x in g u t    is printed as    g (f x) (i + 1)
"""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import cast

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block
from nablam.lang.effects import reads
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.types import FLOAT

FARTHEST = 40  # Bindings that a temporary may move past.


class Kind(Enum):
    QUIET = auto()
    ARITHMETIC = auto()  # With `--trap-nan` it can stop the program, and so must not pass what prints.
    READ = auto()
    FAILS = auto()
    WRITES = auto()
    ANYTHING = auto()


_PASSES = {
    Kind.QUIET: set(Kind),
    Kind.ARITHMETIC: set(Kind) - {Kind.ANYTHING},
    Kind.READ: set(Kind) - {Kind.WRITES, Kind.ANYTHING},
    Kind.FAILS: {Kind.QUIET, Kind.ARITHMETIC, Kind.READ},
    Kind.WRITES: {Kind.QUIET, Kind.ARITHMETIC},
    Kind.ANYTHING: {Kind.QUIET},
}


def _kind(binding: Binding) -> Kind:
    match binding.operator:
        case c.Prim(name, in_bounds=in_bounds):
            row = PRIMITIVES[name]
            if row.effect <= Effect.ALLOCATES and not row.reads:
                return Kind.ARITHMETIC if row.partials else Kind.QUIET
            if row.reads and (in_bounds or row.effect is Effect.READS):
                return Kind.READ
            return Kind.FAILS if row.effect is Effect.FAILS else Kind.WRITES if row.writes else Kind.ANYTHING
        case c.MakeTuple() | c.MakeArray() | c.Field() | c.Construct() | c.Closure():
            return Kind.QUIET
        case c.If() | c.Match() | c.Loop() | c.Generate() if not any(
            each.blocks for block in binding.blocks for each in block.bindings
        ):
            kinds = {_kind(each) for block in binding.blocks for each in block.bindings}
            kinds |= {Kind.FAILS} if isinstance(binding.operator, c.Generate) else set()
            return next(kind for kind in Kind if all(_PASSES[kind] <= _PASSES[other] for other in kinds))
    return Kind.ANYTHING


def in_reading_order(bindings: Sequence[Binding], may_move: Callable[[Binding], bool]) -> list[Binding]:
    """`may_move` says whether a binding is a temporary with one use. The fields of one tuple come together too."""
    remaining, backwards = _fields_together(bindings), []
    kinds = {binding: _kind(binding) for binding in bindings}
    movable: dict[Atom, Binding] = {binding.target: binding for binding in bindings if may_move(binding)}

    def place(binding: Binding) -> None:
        backwards.append(binding)
        for argument in reversed(binding.arguments):
            if source := movable.get(argument):
                for position in range(len(remaining) - 1, max(len(remaining) - FARTHEST, 0) - 1, -1):
                    if remaining[position] is source:
                        place(remaining.pop(position))
                        break
                    if kinds[remaining[position]] not in _PASSES[kinds[source]]:
                        break

    while remaining:
        place(remaining.pop())
    return backwards[::-1]


def unshared(body: Block) -> Block:
    """What is used twice and is hardly longer than a name is written twice: an array's length, `n - 1` or `a.(i)`."""
    uses, lengths = Counter(c.uses(body)), dict[Atom, Binding]()

    def in_block(block: Block) -> Block:
        bindings: list[Binding] = []
        read: dict[Atom, Binding] = {}  # Since the last write.
        used: set[Atom] = set()

        def copy(atom: Atom) -> Atom:
            source = lengths.get(atom) or (read.get(atom) if atom in used else None)
            used.add(atom)
            if source:
                operator = c.Prim(cast(c.Prim, source.operator).name, in_bounds=True)
                bindings.append(evolve(source, target=c.Var("", atom.type), operator=operator))
            return bindings[-1].target if source else atom

        for binding in block.bindings:
            if _is_size(binding) and is_short(binding) and lengths.keys().isdisjoint(binding.arguments):
                lengths[binding.target] = binding
                continue
            arguments = tuple(map(copy, binding.arguments))
            if binding.blocks or arguments != binding.arguments:
                binding = evolve(binding, arguments=arguments, blocks=tuple(map(in_block, binding.blocks)))
            bindings.append(binding)
            if reads(binding.operator) and binding.target.type == FLOAT and is_short(binding):
                read[binding.target] = binding
            elif _kind(binding) not in _PASSES[Kind.READ]:
                read.clear()
        result = copy(block.result) if block.result in lengths else block.result
        return Block(block.parameters, tuple(bindings), result)

    def is_short(binding: Binding) -> bool:
        simple = all(isinstance(a, c.Const) or a.name or (uses[a] > 1 and a not in lengths) for a in binding.arguments)
        return (
            simple
            and len(binding.target.name) <= (binding.operator == c.Prim("Array.length"))
            and uses[binding.target] == 2
        )

    return in_block(body)


def _is_size(binding: Binding) -> bool:
    match binding.operator, binding.arguments:
        case (c.Prim("Array.length"), _) | (c.Prim("-"), (_, c.Const(1))):
            return True
    return False


def _fields_together(bindings: Sequence[Binding]) -> list[Binding]:
    groups: dict[Atom | Binding, list[Binding]] = {}
    for binding in bindings:
        groups.setdefault(binding.arguments[0] if isinstance(binding.operator, c.Field) else binding, []).append(
            binding
        )
    return [binding for group in groups.values() for binding in group]
