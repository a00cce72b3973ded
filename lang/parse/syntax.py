"""The syntax tree: a program as written, and the same nodes with types for the stages before `anf`.

Patterns reuse the nodes of the expressions that they mirror. An operator is a `Name` applied to its operands.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from attrs import field, frozen

from nablam.lang.core import Scalar, Var
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.types import UNIT, Constructor, Type, Variants


@frozen(eq=False, repr=False)
class Node:
    """`type` means nothing until inference has filled it in."""

    span: Span = field(default=NOWHERE, kw_only=True)
    type: Type = field(default=UNIT, kw_only=True)

    def __repr__(self) -> str:
        """One for all nodes, since generating one for each class would slow every start."""
        fields: tuple[str, ...] = self.__match_args__
        return f"{self.__class__.__name__}({', '.join([repr(getattr(self, name)) for name in fields])})"


@frozen(eq=False, repr=False)
class Literal(Node):
    value: Scalar


@frozen(eq=False, repr=False)
class Char(Node):
    """A code point, or in a pattern any of a range of them."""

    first: int
    last: int


@frozen(eq=False, repr=False)
class Name(Node):
    """After inference, `binder` is the variable meant (none for a primitive), and `instance` its type arguments."""

    name: str
    binder: Var | None = None
    instance: tuple[Type, ...] = ()


@frozen(eq=False, repr=False)
class Tuple(Node):
    items: tuple["Term", ...]


@frozen(eq=False, repr=False)
class List(Node):
    items: tuple["Term", ...]


@frozen(eq=False, repr=False)
class Array(Node):
    items: tuple["Term", ...]


@frozen(eq=False, repr=False)
class Construct(Node):
    name: str
    argument: "Term | None" = None
    tag: int = 0


@frozen(eq=False, repr=False)
class Record(Node):
    """`{base with label = item; …}`, in the order written. A pattern that is `open` ends in `; _`."""

    labels: tuple[str, ...]
    items: tuple["Term", ...]
    base: "Term | None" = None
    open: bool = False
    mutable: bool = False  # Whether its type has such a field.


@frozen(eq=False, repr=False)
class Field(Node):
    """`record.label`, or with a value `record.label <- value`."""

    record: "Term"
    label: str
    value: "Term | None" = None


@frozen(eq=False, repr=False)
class Annotated(Node):
    term: "Term"
    annotation: Type


@frozen(eq=False, repr=False)
class Apply(Node):
    function: "Term"
    arguments: tuple["Term", ...]


@frozen(eq=False, repr=False)
class Lambda(Node):
    parameters: tuple["Term", ...]
    body: "Term"


@frozen(eq=False, repr=False)
class Case(Node):
    pattern: "Term"
    guard: "Term | None"
    body: "Term"


@frozen(eq=False, repr=False)
class Match(Node):
    """Without a scrutinee this is `function`, which inference turns into a `Lambda`.

    `handlers` take the exceptions of the scrutinee. With only those, this is `try`.
    """

    scrutinee: "Term | None"
    cases: tuple[Case, ...]
    handlers: tuple[Case, ...] = ()


@frozen(eq=False, repr=False)
class If(Node):
    condition: "Term"
    then: "Term"
    otherwise: "Term | None"


@frozen(eq=False, repr=False)
class While(Node):
    condition: "Term"
    body: "Term"


@frozen(eq=False, repr=False)
class For(Node):
    """With a `state`, a pattern, the loop carries a value: `start` at first, and then what the body gives."""

    index: "Term"
    first: "Term"
    last: "Term"
    step: int
    body: "Term"
    state: "Term | None" = None
    start: "Term | None" = None

    @property
    def patterns(self) -> list["Term"]:
        return [self.index, self.state] if self.state else [self.index]


@frozen(eq=False, repr=False)
class Comprehension(Node):
    """`[|for index < size -> item|]`"""

    index: "Term"
    size: "Term"
    item: "Term"


@frozen(eq=False, repr=False)
class Binding(Node):
    pattern: "Term"
    value: "Term"


@frozen(eq=False, repr=False)
class Let(Node):
    """`quantified` lists the type variables that inference generalised."""

    bindings: tuple[Binding, ...]
    recursive: bool = False
    quantified: tuple[str, ...] = ()


@frozen(eq=False, repr=False)
class Block(Node):
    """A chain of `let … in` and `…;`, and the expression that ends it."""

    statements: tuple["Let | Term", ...]
    result: "Term"


@frozen(eq=False, repr=False)
class Wildcard(Node):
    pass


@frozen(eq=False, repr=False)
class Alias(Node):
    pattern: "Term"
    name: Name


@frozen(eq=False, repr=False)
class Either(Node):
    left: "Term"
    right: "Term"


@frozen(eq=False, repr=False)
class TypeDefinition(Node):
    """A lone constructor with labels is a record, unless it is `inline`: `C of {…}`."""

    name: str
    parameters: tuple[str, ...]
    body: Type | tuple[Constructor, ...]
    inline: bool = False


@frozen(eq=False, repr=False)
class TypeGroup(Node):
    definitions: tuple[TypeDefinition, ...]


@frozen(eq=False, repr=False)
class Exceptions(Node):
    constructors: tuple[Constructor, ...]


@frozen(eq=False, repr=False)
class Module(Node):
    """`body` is the items of a `struct`, or the path of another module."""

    name: str
    body: "tuple[Item, ...] | str"


@frozen(eq=False, repr=False)
class Open(Node):
    """`open`, or if `exported`, `include`."""

    path: str
    exported: bool = False


@frozen(eq=False, repr=False)
class Local(Node):
    """`let open M in body`, and the same with `module` or `exception`. Inference makes it a block."""

    declaration: "Declaration"
    body: "Term"


@frozen(eq=False, repr=False)
class Use(Node):
    path: str


Term = (
    Literal | Char | Name | Tuple | List | Array | Construct | Record | Field | Annotated
    | Apply | Lambda | Match | If | While | For | Comprehension | Block | Local
    | Wildcard | Alias | Either
)  # fmt: skip
Statement = Let | Term
Declaration = TypeGroup | Exceptions | Module | Open
Item = Statement | Declaration


@frozen(eq=False, repr=False)
class Tree:
    """A whole program with no type variable. `library` holds the definitions that the user did not write."""

    variants: Variants
    library: tuple[Let, ...]
    main: Block


N = TypeVar("N", bound=Node)


def map_children(node: N, change: Callable[[Any], Node], **replaced: Any) -> N:
    """A copy of `node` with `change` applied to each child, left to right, and other fields replaced."""
    for attribute in node.__attrs_attrs__:
        if (name := attribute.name) not in replaced:
            value = getattr(node, name)
            if isinstance(value, Node):
                value = change(value)
            elif type(value) is tuple and value and isinstance(value[0], Node):
                value = tuple([change(child) for child in value])
            replaced[name] = value
    return type(node)(**replaced)


def descendants(*roots: Node) -> Iterator[Node]:
    """The roots and every node below them, left to right."""
    pending = list(roots[::-1])
    while pending:
        node = pending.pop()
        yield node
        fields: tuple[str, ...] = node.__match_args__
        for name in reversed(fields):
            value = getattr(node, name)
            if isinstance(value, Node):
                pending.append(value)
            elif type(value) is tuple and value and isinstance(value[0], Node):
                pending += value[::-1]


def names(*roots: Node) -> list[Name]:
    return [node for node in descendants(*roots) if isinstance(node, Name)]


def binders(*roots: Node) -> list[Var]:
    """The variables that typed patterns bind, or that typed terms mention, left to right."""
    return list(dict.fromkeys(name.binder for name in names(*roots) if name.binder))


def defined(*statements: Statement) -> list[Var]:
    """The variables that typed statements define."""
    return binders(*[binding.pattern for let in statements if isinstance(let, Let) for binding in let.bindings])


def written_names(*items: Node) -> list[Name]:
    """The names that items define, before inference as well as after."""
    return names(*[binding.pattern for let in items if isinstance(let, Let) for binding in let.bindings])


def patterns_of(node: Node) -> list[Term]:
    """The patterns that a node has as its own parts."""
    match node:
        case Binding(pattern) | Case(pattern) | Comprehension(pattern):
            return [pattern]
        case Lambda(parameters):
            return [*parameters]
    return node.patterns if isinstance(node, For) else []


def flatten_block(block: Block) -> tuple[list[Statement], Term]:
    """The parser nests a chain one statement deep at a time. This is the whole chain."""
    statements: list[Statement] = []
    result: Term = block
    while isinstance(result, Block):
        statements += result.statements
        result = result.result
    return statements, result


def merge_lambdas(function: Lambda) -> tuple[list[Term], Term]:
    """The parameters and body of `fun a -> fun b -> …`, taken as one function."""
    parameters: list[Term] = []
    body: Term = function
    while isinstance(body, Lambda):
        parameters += body.parameters
        body = body.body
    return parameters, body


def unannotated(term: Term) -> Term:
    while isinstance(term, Annotated):
        term = term.term
    return term
