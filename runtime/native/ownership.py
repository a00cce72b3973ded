"""Which variables hold a count of their own, and which borrow.

A field borrows from its whole. So does an array's item or a ref's value, unless something later in the block may
overwrite a cell of that type. A parameter borrows from the caller, unless a tail call hands it a new value.

A value that is handed from one last use to the next, as a backpropagator is, is owned all the way, and the `match`
that ends its life frees it. A tuple that is only taken apart hands its counts to its components.
"""

from collections import Counter
from collections.abc import Iterable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Var
from nablam.lang.effects import reads, writes
from nablam.lang.graphs import components, reachable
from nablam.lang.types import Type
from nablam.runtime.native.layout import Layout

Owners = dict[Var, None]  # An ordered set.


class Ownership:
    """`groups` are the functions that tail-call each other in a circle, and `jumps` those calls.

    `tails` are all tail calls, and `recursive` the calls that may lead back to their own function.
    `consumed` are the values that are handed on so, and `split` has such tuples, each with the components taken.
    A `transient` object is only lent to calls that cannot keep it. It lies on the stack, and borrows its fields.
    """

    def __init__(self, bodies: dict[Function, Block], layout: Layout) -> None:
        self.layout, self._owners, self._needs = layout, dict[Atom, Owners](), dict[Binding, Owners]()
        uses = Counter(c.uses(*bodies.values()))
        self.split = _split_tuples(bodies, uses)
        self.consumed = self._consumed(bodies, uses)
        self._owners |= {p: {p: None} for body in bodies.values() for p in body.parameters if p in self.consumed}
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
        circles = [
            {b: bodies[callee] for f in group for callee, b in c.tail_calls(bodies[f]) if callee in group}
            for group in map(set, self.groups)
        ]
        self.jumps = {jump for jumps in circles for jump in jumps}
        self.transient = self._transient(bodies, uses)
        for group, jumps in zip(self.groups, circles, strict=True):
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

    def _consumed(self, bodies: dict[Function, Block], uses: Counter[Var]) -> set[Atom]:
        """Those that are used once, and only ever get a new value or another such."""
        passed_to: dict[Atom, list[Atom]] = {}
        candidates: set[Atom] = {parameter for body in bodies.values() for parameter in body.parameters}
        constants = set[Atom]()
        for binding in c.walk(*bodies.values()):
            match binding.operator, binding.arguments:
                case c.Call(function), arguments:
                    candidates.add(binding.target)
                    for argument, parameter in zip(arguments, bodies[function].parameters, strict=True):
                        passed_to.setdefault(argument, []).append(parameter)
                case c.Match(), (subject,):
                    fields = [field for block in binding.blocks for field in block.parameters]
                    passed_to.setdefault(subject, []).extend(fields)
                    candidates.update(fields)
                case c.Construct(), arguments:
                    (candidates if arguments else constants).add(binding.target)
                case c.Field(), (whole,) if whole in self.split:
                    candidates.add(binding.target)
        single: set[Atom] = {
            x for x in uses if uses[x] == 1 and x in candidates and any(self.layout.constructors(x.type))
        }
        shared = [atom for atom in passed_to if atom not in single and atom not in constants]
        return single - reachable(shared, lambda atom: passed_to.get(atom, ())).keys()

    def _transient(self, bodies: dict[Function, Block], uses: Counter[Var]) -> set[Atom]:
        bindings, lent = list(c.walk(*bodies.values())), Counter[Atom]()
        made: set[Atom] = {b.target for b in bindings if isinstance(b.operator, c.Construct) and b.arguments}
        for call in [b for b in bindings if isinstance(b.operator, c.Call) and b not in self.jumps]:
            outliving = call.target.type, *self.writes(call)
            lent.update(
                x for x in call.arguments if x in made and not any(x.type in self.layout.within(t) for t in outliving)
            )
        return {x for x in uses if x in made and uses[x] == lent[x]}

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
                owns = c.is_loop(binding) or not self.consumed.isdisjoint(arguments)
                self._owners.update({p: {p: None} if owns else self.owners(arguments) for p in held})
                self._visit(inner)
            borrows = (
                (isinstance(operator, c.Field) and arguments[0] not in self.split)
                or (reads(operator) and last_write.get(arguments[0].type, -1) < i)
                or (isinstance(operator, c.MakeTuple) and not any(map(self.is_owned, arguments)))
                or (isinstance(operator, c.Construct) and (not arguments or target in self.transient))
            )
            if self.pointers(target) and target not in self.split:
                self._owners[target] = self.owners(arguments) if borrows else {target: None}


def _split_tuples(bodies: dict[Function, Block], uses: Counter[Var]) -> dict[Atom, set[int]]:
    """What a call, a branch or a loop gives, if its own block takes each component at most once, and nothing else."""
    split: dict[Atom, set[int]] = {}
    for block in [*bodies.values(), *[inner for binding in c.walk(*bodies.values()) for inner in binding.blocks]]:
        made = [b.target for b in block.bindings if b.blocks or isinstance(b.operator, c.Call)]
        taken: dict[Atom, set[int]] = {target: set() for target in made if target.type.name == "*"}
        for binding in block.bindings:
            if isinstance(binding.operator, c.Field) and binding.arguments[0] in taken:
                taken[binding.arguments[0]].add(binding.operator.index)
        split |= {whole: taken[whole] for whole in made if whole in taken and 0 < uses[whole] == len(taken[whole])}
    return split
