"""Which variables hold a count of their own, and which borrow.

A field borrows from its whole. So does an array's item or a ref's value, unless something later in the block may
overwrite a cell of that type. A parameter borrows from the caller, unless a tail call hands it a new value.
"""

from collections.abc import Iterable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Var
from nablam.lang.effects import reads, writes
from nablam.lang.graphs import components
from nablam.lang.types import Type
from nablam.runtime.native.layout import Layout

Owners = dict[Var, None]  # An ordered set.


class Ownership:
    """`groups` are the functions that tail-call each other in a circle, and `jumps` those calls.

    `tails` are all tail calls, and `recursive` the calls that may lead back to their own function.
    """

    def __init__(self, bodies: dict[Function, Block], layout: Layout) -> None:
        self.layout, self._owners, self._needs = layout, dict[Atom, Owners](), dict[Binding, Owners]()
        calls = {function: c.mentions(body) for function, body in bodies.items()}
        self.recursive: set[Binding] = set()
        self._writes: dict[Function | Binding, set[Type]] = {}
        for component in components(calls):
            inside, members = list(c.walk(*[bodies[f] for f in component])), set(component)
            self.recursive.update(
                b for b in inside if isinstance(b.operator, c.Call) and b.operator.function in members
            )
            written = {cell for binding in inside for cell in self._own_writes(binding)}
            self._writes.update(dict.fromkeys(component, written))
        self.groups = components({f: [callee for callee, _ in c.tail_calls(body)] for f, body in bodies.items()})
        self.tails = {binding for body in bodies.values() for _, binding in c.tail_calls(body)}
        self.jumps: set[Binding] = set()
        for group in map(set, self.groups):
            jumps = {b: bodies[callee] for f in group for callee, b in c.tail_calls(bodies[f]) if callee in group}
            self.jumps.update(jumps)
            self._settle([bodies[function] for function in group], jumps)

    def pointers(self, variable: Atom) -> list[str]:
        return self.layout.pointers(variable.type)

    def owners(self, atoms: Iterable[Atom]) -> Owners:
        """The variables whose counts keep these values alive. A value that the caller keeps alive has none."""
        return {owner: None for atom in atoms for owner in self._owners.get(atom, ())}

    def is_owned(self, atom: Atom) -> bool:
        return atom in self._owners.get(atom, ())

    def needs(self, binding: Binding) -> Owners:
        """The owners of all that a binding uses, but for those bound inside it."""
        if binding not in self._needs:
            self._needs[binding] = needed = self.owners(binding.arguments)
            for block in binding.blocks:
                inner = {owner: None for b in block.bindings for owner in self.needs(b)} | self.owners([block.result])
                bound = {b.target for b in block.bindings}
                needed.update({owner: None for owner in inner if owner not in bound})
        return self._needs[binding]

    def deaths(self, block: Block, owned: Iterable[Var]) -> list[Owners]:
        """The counts that are last needed before the block, by each of its bindings, and by its result."""
        last = dict.fromkeys(owned, 0)
        for i, binding in enumerate(block.bindings, 1):
            last.update({owner: i for owner in self.needs(binding) if owner in last})
            if self.is_owned(binding.target):
                last[binding.target] = i
        last.update({owner: -1 for owner in self.owners([block.result]) if owner in last})
        deaths: list[Owners] = [{} for _ in range(len(block.bindings) + 2)]
        for owner, i in last.items():
            deaths[i][owner] = None
        return deaths

    def writes(self, binding: Binding) -> set[Type]:
        """The types of the refs and arrays that it may write."""
        if binding not in self._writes:
            inner = [self.writes(b) for block in binding.blocks for b in block.bindings]
            self._writes[binding] = self._own_writes(binding).union(*inner)
        return self._writes[binding]

    def _own_writes(self, binding: Binding) -> set[Type]:
        if isinstance(binding.operator, c.Call):
            return self._writes.get(binding.operator.function, set())
        return {binding.arguments[0].type} if writes(binding.operator) else set()

    def _settle(self, bodies: list[Block], jumps: dict[Binding, Block]) -> None:
        """A jump frees all that its function owns, so a parameter that gets any of that must be owned too."""
        while True:
            for body in bodies:
                self._visit(body)
            passed = [pair for b, to in jumps.items() for pair in zip(to.parameters, b.arguments, strict=True)]
            more = [p for p, argument in passed if self._owners.get(argument) and not self.is_owned(p)]
            if not more:
                return
            self._owners.update({parameter: {parameter: None} for parameter in more})

    def _visit(self, block: Block) -> None:
        last_write = {cell: i for i, binding in enumerate(block.bindings) for cell in self.writes(binding)}
        for i, binding in enumerate(block.bindings):
            operator, arguments, target = binding.operator, binding.arguments, binding.target
            for inner in binding.blocks:
                held = [parameter for parameter in inner.parameters if self.pointers(parameter)]
                self._owners.update({p: {p: None} if c.is_loop(binding) else self.owners(arguments) for p in held})
                self._visit(inner)
            borrows = (
                isinstance(operator, c.Field)
                or (reads(operator) and last_write.get(arguments[0].type, -1) < i)
                or (isinstance(operator, c.MakeTuple) and not any(map(self.is_owned, arguments)))
                or (isinstance(operator, c.Construct) and not arguments)
            )
            if self.pointers(target):
                self._owners[target] = self.owners(arguments) if borrows else {target: None}
