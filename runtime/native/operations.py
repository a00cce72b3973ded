"""The bindings that neither call nor hold a block, as C."""

from collections import Counter
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Binding, Const, Program
from nablam.lang.diagnostics import CompilerBug
from nablam.lang.effects import is_pure
from nablam.lang.primitives import COMPARISONS, PRIMITIVES, Primitive
from nablam.lang.types import CONS, FLOAT, INT, STRING, UNIT, Type
from nablam.runtime.native.ownership import Owners
from nablam.runtime.native.writer import Code, Writer, filled

_LARGEST_EXPRESSION = 6  # Operations.


def _member(type_: Type) -> str:
    """Which member of a `Word` holds a value of this type."""
    return "f" if type_ == FLOAT else "i" if type_.name in ("int", "bool", "unit") else "p"


class Place(NamedTuple):
    """The `{at}` of a row. It gets a number only if the row's C names it."""

    writer: Writer
    binding: Binding

    def __format__(self, _: str) -> str:
        return f"run, AT({self.writer.at(self.binding)})"


class Operations(Writer):
    """`hoisted` are the accesses whose check has moved before their loop.

    `relayed` has the variable that a store also sets, and the C by which a read in the next turn prefers that.
    """

    def __init__(self, program: Program, counting: bool, trap_nan: bool) -> None:
        super().__init__(program)
        self.counting, self.trap_nan = counting, trap_nan
        self.uses = Counter(c.uses(*program.bodies))
        self.hoisted: set[Binding] = set()
        self.relayed: dict[Binding, str] = {}

    def operation(self, binding: Binding, dying: Owners) -> Code | None:
        """The expression for a binding's target, or None if this has dealt with the target."""
        target, arguments, c_types, shapes = binding.target, binding.arguments, self.layout.c_types, self.layout.shapes
        match binding.operator:
            case c.Prim(name):
                return self.primitive(PRIMITIVES[name], binding, dying)
            case c.Field(index):
                whole = self.code(arguments[0])
                return None if target.type == UNIT else whole._replace(text=f"{whole.text}._{index}")
            case c.MakeTuple():
                parts = self.take(arguments, dying) if self.ownership.is_owned(target) else map(self.bare, arguments)
                return Code(f"({c_types[target.type]}){{{', '.join(parts)}}}")
            case c.Construct(tag) if not arguments:
                self.codes[target] = Code(f"CONSTANT({shapes[target.type, tag]})")
                self.constants.add(target)
                return None
            case c.Construct(tag) if target in self.ownership.transient:
                return Code(f"ON_STACK({shapes[target.type, tag]}, {', '.join(map(self.bare, arguments))})")
            case c.Construct(tag):
                return self.new_object(binding, tag, dying)
            case c.MakeArray():
                item, items = c_types[target.type.arguments[0]], ", ".join(self.take(arguments, dying))
                return Code(f"ARRAY({self.at(binding)}, {shapes[target.type, 0]}, {len(arguments)}, {item}, {items})")
        raise CompilerBug(f"the C back end met {binding.operator}")

    def name_value(self, binding: Binding, value: Code, once_here: bool) -> None:
        """A temporary of plain arithmetic with one use is written where it is used."""
        target, operator = binding.target, binding.operator
        row = PRIMITIVES[operator.name] if isinstance(operator, c.Prim) else None
        scalar = not any(map(self.ownership.pointers, (target, *binding.arguments)))
        plain = row and row.c and is_pure(operator) and scalar and not self.trap_nan
        if target.type == UNIT:
            self.line(value.text + ";")
        elif not target.name and (
            isinstance(operator, c.Field) or (plain and once_here and value.size <= _LARGEST_EXPRESSION)
        ):
            self.fold(target, value)
        else:
            stem = row.noun or row.name if row else "array" if isinstance(operator, c.MakeArray) else ""
            self.line(f"{self.declare(target, stem)} = {value.text};")

    def new_object(self, binding: Binding, tag: int, dying: Owners) -> Code:
        shape = self.layout.shapes[binding.target.type, tag]
        return Code(f"NEW({self.at(binding)}, {shape}, {', '.join(self.take(binding.arguments, dying))})")

    def new_array(self, binding: Binding, size: str) -> str:
        shape = self.layout.shapes[binding.target.type, 0]
        self.line(f"{self.declare(binding.target, 'array')} = NEW_ARRAY({self.at(binding)}, {shape}, {size});")
        return self.text(binding.target)

    def primitive(self, row: Primitive, binding: Binding, dying: Owners) -> Code | None:
        arguments = binding.arguments
        if self.counting and (row.partials or row.name == "ref"):
            self.line("run->float_ops++;" if row.partials else "run->refs++;")
        if row.reads or row.writes:
            return self.access(row, binding, dying)
        match row.name:
            case "ref":
                return self.new_object(binding, 0, dying)
            case "Array.length":
                return Code(f"{self.text(arguments[0])}->length")
            case "Array.make":
                array = self.new_array(binding, self.text(arguments[0]))
                if binding.target not in self.unfilled:
                    with self.braces(f"for (Int i_ = 0; i_ < {array}->length; i_++)"):
                        self.line(f"{array}->items[i_] = {self.take(arguments[1:], {})[0]};")
            case "Array.of_list":
                self.array_of_list(binding)
            case _:
                return self.from_table(row, binding)
        return None

    def from_table(self, row: Primitive, binding: Binding) -> Code:
        """A primitive's own C text, or else a request to the interpreter."""
        target, arguments, at = binding.target, binding.arguments, Place(self, binding)
        words = ", ".join(f"{{.{_member(a.type)} = {self.bare(a)}}}" for a in arguments) or "{0}"
        if not row.c:
            return Code(f"ASK({self.at(binding)}, {words})" + f".{_member(target.type)}" * (target.type != UNIT))
        constant = all(isinstance(argument, Const) for argument in arguments)
        operands = [self.code(argument, wide=constant) for argument in arguments]
        if row.name in COMPARISONS and arguments[0].type == STRING:
            operands = [filled("compare({0}, {1})", operands), Code("0")]
        shape, row_shape = (
            self.layout.shapes.get((type_, 0)) for type_ in (target.type, *target.type.arguments, UNIT)[:2]
        )
        value = filled(row.c, operands, at=at, shape=shape, row_shape=row_shape)
        if self.trap_nan and row.partials:
            value = Code(self.temporary(row.noun, FLOAT, value.text))
            self.line(f"if (RARELY({value.text} != {value.text})) ASK({self.at(binding)}, {words});")
        return value

    def array_of_list(self, binding: Binding) -> None:
        (items,) = binding.arguments
        cons = self.layout.shapes[items.type, CONS]
        each = f"for (Variant *rest_ = {self.text(items)}; !is_constant(rest_); rest_ = AS({cons}, rest_)->_1)"
        count = self.temporary("count", INT, "0")
        self.line(f"{each} {count}++;")
        array = self.new_array(binding, count)
        with self.braces(each):
            self.retain(f"AS({cons}, rest_)->_0", items.type.arguments[0])
            self.line(f"{array}->items[{array}->length - {count}--] = AS({cons}, rest_)->_0;")

    def access(self, row: Primitive, binding: Binding, dying: Owners) -> Code | None:
        """Read or write a ref or an item."""
        container, target = binding.arguments[0], binding.target
        whole, held = self.text(container), container.type.arguments[0]
        cell = f"{whole}->value"
        if container.type.name == "array":
            index, check = self.bare(binding.arguments[1]), "CHECK_HOISTED" if binding in self.hoisted else "CHECK"
            if not (isinstance(binding.operator, c.Prim) and binding.operator.in_bounds):
                self.line(f"{check}({self.at(binding)}, {whole}, {index});")
            cell = f"{whole}->items[{index}]"
        if row.reads:
            if self.ownership.is_owned(target):
                self.retain(cell, held)
            return None if held == UNIT else Code(self.relayed.get(binding, "") + cell)
        (value,) = self.take(binding.arguments[-1:], dying, [container])
        if paths := self.layout.pointers(held):
            old = self.temporary("old", held, cell)
        self.line(f"{cell} = {f'{self.relayed[binding]} = ' if binding in self.relayed else ''}{value};")
        for path in paths:
            self.line(f"release(run, {old}{path});")
        return None
