"""Which objects a variable may hold, by inclusion, after Andersen.

An object is known by its *site*, the variable of the binding that makes it. Two arrays with no site in common are
different. Unlike `analysis/flow.py`, this keeps apart two values that merely go to the same function.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Program, Var
from nablam.lang.effects import reads, writes
from nablam.lang.graphs import reachable
from nablam.lang.types import SCALARS, Type

Sites = frozenset[Var]
_STEPS_FOR_A_BINDING = 200  # The work can grow as a cube, and past this share it is given up.
_ANY = None  # The key that stands for every part of an object.


class TooTangled(Exception):
    """The analysis would take too long."""


class Aliases:
    """A node is a variable, or a site with the key of one of its parts."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._held: dict[Hashable, set[Var]] = defaultdict(set)
        self._edges: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._loads: dict[Hashable, list[tuple[Hashable, Hashable]]] = defaultdict(list)
        self._stores: dict[Hashable, list[Atom]] = defaultdict(list)
        self._news: dict[Hashable, set[Var]] = defaultdict(set)
        self._sites: dict[Atom, Sites] = {}
        bindings = list(c.walk(*program.bodies))
        for binding in bindings:
            self._binding(binding)
        self._solve(_STEPS_FOR_A_BINDING * (len(bindings) + 100))

    def sites(self, atom: Atom) -> Sites:
        if atom not in self._sites:
            self._sites[atom] = frozenset(site for site in self._held.get(atom, ()) if site.type == atom.type)
        return self._sites[atom]

    def inside(self, site: Var) -> list[Var]:
        """The sites of what an object may hold."""
        return [inner for key in self._keys(site.type) for inner in self._held.get((site, key), ())]

    def _keys(self, type_: Type) -> Iterable[Hashable]:
        if variant := self.program.variants.get(type_.name):
            return [(tag, k) for tag, case in enumerate(variant.constructors) for k in range(len(case.fields))]
        return range(len(type_.arguments))

    def _flow(self, source: Hashable, sink: Hashable) -> None:
        if sink not in self._edges[source]:
            self._edges[source].add(sink)
            self._add(sink, self._held.get(source, set()))

    def _move(self, atom: Atom, sink: Hashable) -> None:
        if atom.type not in SCALARS:
            self._flow(atom, sink)

    def _load(self, whole: Atom, key: Hashable, target: Var) -> None:
        if target.type not in SCALARS:
            self._loads[whole].append((key, target))

    def _add(self, node: Hashable, sites: set[Var]) -> None:
        if new := sites - self._held[node]:
            self._held[node] |= new
            self._news[node] |= new

    def _make(self, site: Var, parts: Iterable[tuple[Hashable, Atom]]) -> None:
        self._add(site, {site})
        for key, part in parts:
            self._move(part, (site, key))

    def _binding(self, binding: Binding) -> None:
        target, operator, arguments, blocks = binding.target, binding.operator, binding.arguments, binding.blocks
        match operator:
            case c.MakeTuple():
                self._make(target, enumerate(arguments))
            case c.Construct(tag):
                self._make(target, [((tag, k), field) for k, field in enumerate(arguments)])
            case c.MakeArray() | c.Prim("ref" | "Array.make") | c.Generate():
                self._make(target, [(0, item) for item in (*arguments, *[block.result for block in blocks])])
            case c.Field(index):
                self._load(arguments[0], index, target)
            case c.Prim() if reads(operator):
                self._load(arguments[0], 0, target)
            case c.Prim() if writes(operator):
                self._stores[arguments[0]].append(arguments[-1])
            case c.Prim():
                self._unknown(binding)
            case c.Call(function):
                body = self.program.functions[function]
                for source, sink in zip((*arguments, body.result), (*body.parameters, target), strict=True):
                    self._move(source, sink)
            case c.Match(tags):
                for case_tag, block in zip(tags, blocks, strict=True):
                    for k, field in enumerate(block.parameters):
                        self._load(arguments[0], (case_tag, k), field)
                    self._move(block.result, target)
            case c.Loop():
                states = blocks[0].parameters[1:]
                if len(states) > 1:
                    self._make(target, enumerate(arguments[2:]))
                    for k, state in enumerate(states):
                        self._load(target, k, state)
                elif states:
                    self._move(arguments[2], target)
                    self._move(target, states[0])
                self._move(blocks[0].result, target)
            case c.If() | c.While():
                for block in blocks:
                    self._move(block.result, target)
            case _:
                raise TooTangled  # Only first-order code is optimised.

    def _unknown(self, binding: Binding) -> None:
        """Any other primitive may give new objects, which hold each other and whatever its operands reach."""
        if binding.target.type in SCALARS:
            return
        types = reachable([binding.target.type], lambda type_: type_.arguments)
        self._loads[binding].append((_ANY, binding))
        for site in [Var("", type_) for type_ in types if type_ not in SCALARS]:
            self._add(binding, {site})
            for key in self._keys(site.type):
                self._flow(binding, (site, key))
        for argument in binding.arguments:
            self._move(argument, binding)
        self._flow(binding, binding.target)

    def _solve(self, steps: int) -> None:
        while self._news:
            node, new = self._news.popitem()
            loads, stores, sinks = self._loads.get(node, ()), self._stores.get(node, ()), [*self._edges.get(node, ())]
            steps -= len(new) * (len(loads) + len(stores) + len(sinks))
            if steps < 0:
                raise TooTangled
            for site in new:
                for key, target in loads:
                    for each in self._keys(site.type) if key is _ANY else [key]:
                        self._flow((site, each), target)
                for value in stores:
                    self._move(value, (site, 0))
            for sink in sinks:
                self._add(sink, new)
