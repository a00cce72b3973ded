"""The core IR: what every pass from `anf` on reads and writes.

A program is blocks of bindings. Every binding has one form, `target = operator arguments blocks`, so a pass can
walk the operators that it is not about without naming them. Variables and functions are compared by identity,
and each is bound once in a program. Their names are only stems for the printer.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Literal

from attrs import field, frozen

from nablam.lang.diagnostics import NOWHERE, Notice, Span
from nablam.lang.graphs import reachable
from nablam.lang.types import BOOL, FLOAT, INT, STRING, UNIT, Type, Variants, arrow, used_variants

Scalar = int | float | bool | str | None


@frozen(eq=False)
class Var:
    """A variable. A temporary has the empty name, and only the pass that makes it may give it one later."""

    name: str
    type: Type


@frozen(eq=False)
class Const:
    value: Scalar

    @property
    def type(self) -> Type:
        return _SCALAR_TYPES[type(self.value)]


_SCALAR_TYPES = {int: INT, float: FLOAT, bool: BOOL, str: STRING, type(None): UNIT}
NOTHING = Const(None)
Atom = Var | Const
Lanes = Literal["", "exact", "loose", "exact if apart", "loose if apart"]


@frozen(eq=False)
class Function:
    """The name and signature of a function.

    `origin` names the user's top-level definition that it was made from, and is empty for built-in code.
    """

    name: str
    parameters: tuple[Type, ...]
    result: Type
    span: Span = NOWHERE
    origin: str = ""

    @property
    def type(self) -> Type:
        return arrow(self.parameters, self.result)

    @property
    def from_library(self) -> bool:
        return not self.origin


@frozen
class Prim:
    """A row of the table of primitives, applied to all its arguments.

    `in_bounds` promises that an index is, as that of a backward pass is where the forward pass has used it.
    The `purpose` of a store may be `adjoint`, whose sums may go in any order, `tape`, which only the loop's backward
    pass reads, or `item`, which fills a new array. The last two write every item before any is read.
    """

    name: str
    in_bounds: bool = field(default=False, eq=False, repr=False, kw_only=True)
    purpose: Literal["", "adjoint", "tape", "item"] = field(default="", eq=False, repr=False, kw_only=True)


@frozen
class Chosen(Prim):
    """A derivative call that the running pass `ad` is to remove."""


@frozen
class MakeTuple:
    """A tuple of the arguments, which are at least two."""


@frozen
class MakeArray:
    """A new array of the arguments."""


@frozen
class Field:
    """One component of the argument, a tuple."""

    index: int


@frozen
class Construct:
    """A value of the target's variant type, with the arguments as its fields."""

    tag: int


@frozen
class Call:
    """A known function applied to all its arguments."""

    function: Function


@frozen
class Closure:
    """A known function applied to fewer arguments than it takes."""

    function: Function


@frozen
class Apply:
    """The first argument, a function value, applied to the others."""


@frozen
class Define:
    """Local functions that may call each other, one block each. The target is unit."""

    functions: tuple[Function, ...]


@frozen
class If:
    """The first block if the argument is true, else the second."""


@frozen
class Match:
    """One block for each tag, with the fields as its parameters. A last tag `None` takes all the other tags."""

    tags: tuple[int | None, ...]


@frozen
class Loop:
    """The block for each index from the first argument to the second, going by `step`, 1 or -1.

    It carries *states* from turn to turn. The arguments after the bounds are their first values, and the parameters
    after the index their current ones. The block gives their next values and the loop their last, packed.
    With `lanes`, `exact` or `loose`, its turns may run side by side.
    """

    step: int
    lanes: Lanes = field(default="", eq=False, repr=False, kw_only=True)


@frozen
class For(Loop):
    """A loop with no state. Passes match `Loop`; this is for a plugin that expects only the two bounds."""


@frozen
class While:
    """The second block for as long as the first gives true."""


@frozen
class Generate:
    """A new array of the argument's size. The block gives the item for each index in turn."""

    lanes: Lanes = field(default="", eq=False, repr=False, kw_only=True)


@frozen
class Try:
    """The first block. Its value goes to the second, and an exception that it raises to the third."""


@frozen
class Region:
    """A marker of `ad` around a block, whose value it gives. Like the markers among the primitives, it never runs.

    `#run` is a forward pass, and then what that has put off by `#defer`, last first. `#plain` is code that the
    derivative call does not differentiate. So are `#track` and `#adjoint`, which also promise that their value is
    their argument, with the marker of that name applied to each float.

    `#keep` ends a `#run`, and gives its backward pass as a function in place of running it. It has two blocks of plain
    code: one takes the function's argument before that pass, and the other gives its result afterwards.
    """

    name: str

    @property
    def is_plain(self) -> bool:
        return self.name not in ("#run", "#defer", "#keep")


Operator = (
    Prim | MakeTuple | MakeArray | Field | Construct | Call | Closure | Apply
    | Define | If | Match | Loop | While | Generate | Try | Region
)  # fmt: skip


@frozen(eq=False)
class Binding:
    target: Var
    operator: Operator
    arguments: tuple[Atom, ...]
    blocks: tuple["Block", ...]
    span: Span


@frozen(eq=False)
class Block:
    parameters: tuple[Var, ...]
    bindings: tuple[Binding, ...]
    result: Atom

    @property
    def tail(self) -> Binding | None:
        """The last binding, if the block gives its value. A call there, at the end of a function, is a tail call."""
        return self.bindings[-1] if self.bindings and self.bindings[-1].target is self.result else None


@frozen(eq=False)
class Program:
    """Closed functions and a main block. Only the REPL gives `main` parameters: the values of earlier entries.

    `notes` are what the pass that made the program has to say about it in its dump, and `warnings` what it must tell
    whoever runs it. Between the steps of `ad`, `active` has the variables that hold a float which depends on the input
    of a derivative call.
    """

    variants: Variants
    functions: dict[Function, Block]
    main: Block
    notes: tuple[str, ...] = ()
    active: Collection[Var] = ()
    warnings: tuple[Notice, ...] = ()

    @property
    def bodies(self) -> list[Block]:
        return [*self.functions.values(), self.main]

    def fields(self, type_: Type, tag: int) -> tuple[Type, ...]:
        return self.variants[type_.name].fields(type_, tag)


def function_for(name: str, body: Block, span: Span = NOWHERE, origin: str = "") -> Function:
    return Function(name, tuple([parameter.type for parameter in body.parameters]), body.result.type, span, origin)


def is_loop(binding: Binding) -> bool:
    return isinstance(binding.operator, Loop | While | Generate)


def walk(*blocks: Block) -> Iterator[Binding]:
    """Every binding in the blocks, nested ones too, each before those inside it."""
    pending = [binding for block in reversed(blocks) for binding in reversed(block.bindings)]
    while pending:
        binding = pending.pop()
        yield binding
        for block in reversed(binding.blocks):
            pending += block.bindings[::-1]


def size(*blocks: Block) -> int:
    return sum(1 for _ in walk(*blocks))


def variables(*blocks: Block) -> Iterator[Var]:
    """Every variable that the blocks bind."""
    for block in blocks:
        yield from block.parameters
    for binding in walk(*blocks):
        yield binding.target
        for block in binding.blocks:
            yield from block.parameters


def uses(*blocks: Block) -> Iterator[Var]:
    """Every occurrence of a variable in the blocks, other than where it is bound."""
    yield from (block.result for block in blocks if isinstance(block.result, Var))
    for binding in walk(*blocks):
        yield from (atom for atom in binding.arguments if isinstance(atom, Var))
        yield from (block.result for block in binding.blocks if isinstance(block.result, Var))


def free(*blocks: Block) -> list[Var]:
    """The variables that the blocks use and do not bind, each once."""
    bound = set(variables(*blocks))
    return [variable for variable in dict.fromkeys(uses(*blocks)) if variable not in bound]


def mentions(*blocks: Block) -> list[Function]:
    """Every call of a function and every closure of one in the blocks."""
    return [b.operator.function for b in walk(*blocks) if isinstance(b.operator, Call | Closure)]


def call_graph(bodies: Mapping[Function, Block]) -> dict[Function, list[Function]]:
    return {function: mentions(body) for function, body in bodies.items()}


def run_graph(program: Program) -> dict[Hashable, list[Hashable]]:
    """What each function and binding runs directly: its own bindings, and the function that it calls."""
    graph: dict[Hashable, list[Hashable]] = {f: [*body.bindings] for f, body in all_functions(program).items()}
    for binding in walk(*program.bodies):
        if isinstance(binding.operator, Call):
            graph[binding] = [binding.operator.function]
        elif not isinstance(binding.operator, Define):
            graph[binding] = [inner for block in binding.blocks for inner in block.bindings]
    return graph


def tail_calls(block: Block) -> Iterator[tuple[Function, Binding]]:
    pending = [block]
    while pending:
        tail = pending.pop().tail
        if tail and isinstance(tail.operator, Call):
            yield tail.operator.function, tail
        elif tail and isinstance(tail.operator, If | Match):
            pending += tail.blocks[::-1]


def primitives_in(*blocks: Block) -> set[str]:
    return {binding.operator.name for binding in walk(*blocks) if isinstance(binding.operator, Prim)}


def applications(primitives: Collection[str], *blocks: Block) -> list[Binding]:
    return [b for b in walk(*blocks) if isinstance(b.operator, Prim) and b.operator.name in primitives]


def all_functions(program: Program) -> dict[Function, Block]:
    """The top-level functions and the local ones."""
    found = dict(program.functions)
    for binding in walk(*program.bodies):
        if isinstance(binding.operator, Define):
            found.update(zip(binding.operator.functions, binding.blocks, strict=True))
    return found


def reached_from(program: Program, roots: Iterable[Function]) -> dict[Function, Block]:
    """The top-level functions among `roots` and all that they mention."""
    bodies = program.functions
    found = reachable(roots, lambda f: mentions(bodies[f]) if f in bodies else ())
    return {function: bodies[function] for function in found if function in bodies}


def prune(program: Program) -> Program:
    """The program without the functions and types that `main` does not reach."""
    reached = reached_from(program, mentions(program.main))
    functions = {function: body for function, body in program.functions.items() if function in reached}
    types = {variable.type for variable in variables(*functions.values(), program.main)}
    return Program(used_variants(program.variants, types), functions, program.main)
