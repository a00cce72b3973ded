"""The bindings that neither call nor hold a block, as C."""

import re
from collections import Counter

from nablam.lang import core as c
from nablam.lang.core import Binding, Const, Program
from nablam.lang.diagnostics import CompilerBug
from nablam.lang.primitives import COMPARISONS, PRIMITIVES, Effect, Primitive
from nablam.lang.types import CONS, FLOAT, INT, STRING, UNIT, Type
from nablam.runtime.native.ownership import Owners
from nablam.runtime.native.writer import Writer

_LONGEST_EXPRESSION = 60  # Characters.


def _member(type_: Type) -> str:
    """Which member of a `Word` holds a value of this type."""
    return "f" if type_ == FLOAT else "i" if type_.name in ("int", "bool", "unit") else "p"


class Operations(Writer):
    """`hoisted` are the accesses whose check has moved before their loop."""

    def __init__(self, program: Program, counting: bool, trap_nan: bool) -> None:
        super().__init__(program)
        self.counting, self.trap_nan = counting, trap_nan
        self.uses = Counter(c.uses(*program.bodies))
        self.hoisted: set[Binding] = set()

    def operation(self, binding: Binding, dying: Owners) -> str:
        """The expression for a binding's target, or nothing if this has dealt with the target."""
        target, arguments, c_types, shapes = binding.target, binding.arguments, self.layout.c_types, self.layout.shapes
        match binding.operator:
            case c.Prim(name):
                return self.primitive(name, binding, dying)
            case c.Field(index):
                return "" if target.type == UNIT else f"{self.text(arguments[0])}._{index}"
            case c.MakeTuple():
                parts = self.take(arguments, dying) if self.ownership.is_owned(target) else map(self.bare, arguments)
                return f"({c_types[target.type]}){{{', '.join(parts)}}}"
            case c.Construct(tag) if not arguments:
                self.texts[target] = f"CONSTANT({shapes[target.type, tag]})"
                return ""
            case c.Construct(tag):
                return f"NEW({self.at(binding)}, {shapes[target.type, tag]}, {', '.join(self.take(arguments, dying))})"
            case c.MakeArray():
                item, items = c_types[target.type.arguments[0]], ", ".join(self.take(arguments, dying))
                return f"ARRAY({self.at(binding)}, {shapes[target.type, 0]}, {len(arguments)}, {item}, {items})"
        raise CompilerBug(f"the C back end met {binding.operator}")

    def name_value(self, binding: Binding, value: str, once_here: bool) -> None:
        """A temporary of plain arithmetic with one use is written where it is used."""
        target, operator = binding.target, binding.operator
        row = PRIMITIVES[operator.name] if isinstance(operator, c.Prim) else None
        plain = row and row.c and row.effect is Effect.PURE and not self.trap_nan and "run," not in value
        if target.type == UNIT:
            self.line(value + ";")
        elif isinstance(operator, c.Field) and not target.name:
            self.texts[target] = value
        elif plain and once_here and not target.name and len(value) < _LONGEST_EXPRESSION and "compare(" not in value:
            self.texts[target] = value if re.match(r"\w+\(\{0}", row.c if row else "") else f"({value})"
        else:
            stem = row.noun or row.name if row else "array" if isinstance(operator, c.MakeArray) else ""
            self.line(f"{self.declare(target, stem)} = {value};")

    def new_array(self, binding: Binding, size: str) -> str:
        shape = self.layout.shapes[binding.target.type, 0]
        self.line(f"{self.declare(binding.target, 'array')} = NEW_ARRAY({self.at(binding)}, {shape}, {size});")
        return self.texts[binding.target]

    def primitive(self, name: str, binding: Binding, dying: Owners) -> str:
        row, target, arguments = PRIMITIVES[name], binding.target, binding.arguments
        if self.counting and (row.partials or name == "ref"):
            self.line("run->float_ops++;" if row.partials else "run->refs++;")
        match name:
            case "ref":
                (value,) = self.take(arguments, dying)
                if target in self.ownership.locals:
                    return value
                return f"NEW({self.at(binding)}, {self.layout.shapes[target.type, 0]}, {value})"
            case "!" | ":=" | ".()" | ".()<-":
                return self.access(name, binding, dying)
            case "Array.length":
                return f"{self.text(arguments[0])}->length"
            case "Array.make":
                array = self.new_array(binding, self.text(arguments[0]))
                with self.braces(f"for (Int i_ = 0; i_ < {array}->length; i_++)"):
                    self.line(f"{array}->items[i_] = {self.take(arguments[1:], {})[0]};")
                return ""
            case "Array.of_list":
                return self.array_of_list(binding)
        return self.from_table(row, binding)

    def from_table(self, row: Primitive, binding: Binding) -> str:
        """A primitive's own C text, or else a request to the interpreter."""
        target, arguments = binding.target, binding.arguments
        texts = [self.text(argument) for argument in arguments]
        words = ", ".join(f"{{.{_member(a.type)} = {self.bare(a)}}}" for a in arguments) or "{0}"
        if not row.c:
            return f"ASK({self.at(binding)}, {words})" + ("" if target.type == UNIT else f".{_member(target.type)}")
        if all(isinstance(argument, Const) for argument in arguments):
            texts = [self.wide(argument) for argument in arguments]
        if row.name in COMPARISONS and arguments[0].type == STRING:
            texts = [f"compare({', '.join(texts)})", "0"]
        if re.fullmatch(r"\w+\(.*\)", row.c):  # The operands of a call need no brackets.
            texts = [self.bare(argument) for argument in arguments]
        shape = self.layout.shapes.get((target.type, 0))
        value = row.c.format(*texts, at=f"run, {self.at(binding)}" if "{at}" in row.c else "", shape=shape)
        if self.trap_nan and row.partials:
            value = self.temporary(row.noun, FLOAT, value)
            self.line(f"if (RARELY({value} != {value})) ASK({self.at(binding)}, {words});")
        return value

    def array_of_list(self, binding: Binding) -> str:
        (items,) = binding.arguments
        cons = self.layout.shapes[items.type, CONS]
        each = f"for (Variant *rest_ = {self.text(items)}; !is_constant(rest_); rest_ = AS({cons}, rest_)->_1)"
        count = self.temporary("count", INT, "0")
        self.line(f"{each} {count}++;")
        array = self.new_array(binding, count)
        with self.braces(each):
            self.retain(f"AS({cons}, rest_)->_0", items.type.arguments[0])
            self.line(f"{array}->items[{array}->length - {count}--] = AS({cons}, rest_)->_0;")
        return ""

    def access(self, name: str, binding: Binding, dying: Owners) -> str:
        """Read or write a ref or an item."""
        container, target = binding.arguments[0], binding.target
        whole, held = self.text(container), container.type.arguments[0]
        cell = whole if container in self.ownership.locals else f"{whole}->value"
        if name[0] == ".":
            index, check = self.bare(binding.arguments[1]), "CHECK_HOISTED" if binding in self.hoisted else "CHECK"
            if not (isinstance(binding.operator, c.Prim) and binding.operator.in_bounds):
                self.line(f"{check}({self.at(binding)}, {whole}, {index});")
            cell = f"{whole}->items[{index}]"
        if name in ("!", ".()"):
            if self.ownership.is_owned(target):
                self.retain(cell, held)
            return "" if held == UNIT else cell
        (value,) = self.take(binding.arguments[-1:], dying, [container])
        if paths := self.layout.pointers(held):
            old = self.temporary("old", held, cell)
        self.line(f"{cell} = {value};")
        for path in paths:
            self.line(f"release(run, {old}{path});")
        return ""
