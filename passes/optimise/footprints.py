"""What a piece of code touches, and so whether two pieces may change places."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program
from nablam.lang.effects import reads, writes
from nablam.lang.graphs import components, is_cyclic, reachable
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.sums import accumulations
from nablam.passes.optimise.aliases import Aliases, Sites
from nablam.passes.optimise.sizes import Sizes

NONE: Sites = frozenset()


class Footprint(NamedTuple):
    """The sites that code reads, writes, or only `adds` adjoints to.

    Code that may not end counts as code that `fails`. With `trusts`, it leaves out a check that earlier code has made.
    """

    reads: Sites = NONE
    writes: Sites = NONE
    adds: Sites = NONE
    fails: bool = False
    trusts: bool = False
    world: bool = False

    def clashes(self, other: "Footprint") -> Sites:
        """The sites on which the order of the two matters."""
        mine, theirs = self.reads | self.adds, other.reads | other.adds
        overwritten = self.writes & (theirs | other.writes) | other.writes & mine
        return overwritten | self.adds & other.reads | other.adds & self.reads

    def must_follow(self, earlier: "Footprint") -> bool:
        ordered = self.world or earlier.world or (earlier.fails and (self.fails or self.trusts))
        return ordered or bool(self.clashes(earlier))


def joined(footprints: Iterable[Footprint]) -> Footprint:
    read, written, added, *flags = zip(Footprint(), *footprints, strict=True)
    return Footprint(NONE.union(*read), NONE.union(*written), NONE.union(*added), *map(any, flags))


def is_slot(binding: Binding, index: Atom) -> bool:
    """Whether it reads or writes the item of an array that belongs to this turn of a loop."""
    accesses = reads(binding.operator) or writes(binding.operator)
    return accesses and binding.arguments[0].type.name == "array" and binding.arguments[1] is index


def purpose(binding: Binding) -> str:
    return binding.operator.purpose if isinstance(binding.operator, c.Prim) else ""


class Footprints:
    """`summing` has the variables of the reads and stores that make up the sums of adjoints.

    `proven` has those of the accesses that are in bounds wherever their loop may stand.
    """

    def __init__(self, program: Program) -> None:
        self.aliases, self.sizes = Aliases(program), Sizes(program)
        sums = [each for store, each in accumulations(*program.bodies).items() if purpose(store) == "adjoint"]
        self.summing = {binding.target for each in sums for binding in (each.read, each.store)}
        self.proven: set[c.Var] = set()
        self._adjoints = {each.store.arguments[0] for each in sums}  # Each is as long as an array that exists.
        self._known: dict[Binding | Function, Footprint] = {}
        graph = c.call_graph(program.functions)
        for component in components(graph):
            whole = joined(map(self.own, c.walk(*[program.functions[function] for function in component])))
            self._known |= dict.fromkeys(component, whole._replace(fails=whole.fails or is_cyclic(component, graph)))

    def of(self, binding: Binding) -> Footprint:
        if binding not in self._known:
            inner = [self.of(b) for block in binding.blocks for b in block.bindings]
            self._known[binding] = joined([self.own(binding), *inner]) if inner else self.own(binding)
        return self._known[binding]

    def own(self, binding: Binding) -> Footprint:
        """Without that of its blocks."""
        operator, arguments = binding.operator, binding.arguments
        match operator, arguments:
            case c.Prim(in_bounds=trusts), _ if reads(operator) or writes(operator):
                kind = "adds" if binding.target in self.summing else "reads" if reads(operator) else "writes"
                checked = arguments[0].type.name == "array" and not trusts and purpose(binding) != "tape"
                flags = Footprint(
                    fails=checked, trusts=trusts and binding.target not in self.proven and purpose(binding) != "item"
                )
                return flags._replace(**{kind: self.aliases.sites(arguments[0])})  # type: ignore[arg-type]
            case c.Generate() | c.Prim("Array.make"), _:
                return Footprint(fails=not (binding.target in self._adjoints or self.sizes.is_valid(arguments[0])))
            case c.Prim("/" | "mod"), (_, Const(divisor)):
                return Footprint(fails=divisor == 0)
            case c.Prim(name), _:
                effect, sites = PRIMITIVES[name].effect, [site for x in arguments for site in self.aliases.sites(x)]
                seen = frozenset(reachable(sites, self.aliases.inside)) if effect is not Effect.PURE else NONE
                return Footprint(seen, fails=effect >= Effect.FAILS, world=effect >= Effect.WRITES)
            case c.Call(function), _:
                return self._known.get(function, Footprint())
        return Footprint(fails=isinstance(operator, c.While))

    def shared(self, turn: Block) -> Sites:
        """The sites of all that a turn may meet and has not made itself."""

        def opened(site: c.Var) -> Iterable[c.Var]:
            return self.aliases.inside(site) if site in read or site.type.name not in ("array", "ref") else ()

        read = joined(map(self.of, turn.bindings)).reads
        given = [site for atom in (*turn.parameters, *c.free(turn)) for site in self.aliases.sites(atom)]
        return frozenset(reachable(given, opened))

    def accesses(self, bindings: Iterable[Binding]) -> Iterator[Binding]:
        """The bindings, at any depth, that touch a cell themselves or by a call."""
        return (b for b in c.walk(Block((), tuple(bindings), c.NOTHING)) if any(self.own(b)[:3]))
