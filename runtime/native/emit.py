"""The last stage as C.

Needs a first-order program. A binding becomes a statement, tail calls that go round in a circle become a loop or
`goto`, and a count is given up right after the last use of what it keeps alive.

    let rec last x xs = match xs with [] -> x | y :: rest -> last y rest

    while (true) switch (tag(xs)) { case Nil: return x; case Cons: x = AS(Cons, xs)->_0; ...; continue; }
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import CompilerBug
from nablam.lang.forms import forms
from nablam.lang.names import Names
from nablam.lang.primitives import COMPARISONS, PRIMITIVES, Effect
from nablam.lang.types import CONS, FLOAT, INT, STRING, UNIT, Type
from nablam.runtime.native.bounds import Hoisting
from nablam.runtime.native.layout import Layout, declare, identifier
from nablam.runtime.native.ownership import Owners, Ownership

_KEYWORDS = """asm auto break case char const continue default do double else enum extern float for goto if inline int
long register restrict return short signed sizeof static struct switch typedef typeof union unsigned void volatile
while entry arguments STRING_SHAPE"""
_LONGEST_EXPRESSION = 60  # Characters.
_LARGEST_INLINE = 40  # Bindings.
_MOST_INLINE_OBJECTS = 200  # In one function.
_DEEPEST_INDENT = 16


class NotFirstOrder(Exception):
    """The program is a stage that still has closures, continuations or derivatives."""


class Translation(NamedTuple):
    """`places` are the bindings that the C refers to by number, when it fails or needs the interpreter."""

    source: str
    places: list[Binding]
    layout: Layout


def translate(program: Program, counting: bool = False, trap_nan: bool = False) -> Translation:
    if left := sorted(forms(program) & {"shift", "local function", "function value", "derivative"}):
        raise NotFirstOrder(f"the C back end runs only the last stage, and this one still has a {left[0]}")
    return _Emitter(program, counting, trap_nan).translate()


def _literal(value: c.Scalar) -> str:
    if value is None or isinstance(value, bool):
        return {None: "0", False: "false", True: "true"}[value]
    if isinstance(value, str):
        # No quote, backslash, line end or trigraph gets through as itself.
        escaped = re.sub(rb'[^ -~]|["\\?]', lambda m: b"\\%03o" % m[0][0], value.encode(errors="surrogatepass"))
        return f'TEXT("{escaped.decode()}")'
    if isinstance(value, int):
        text = "-9223372036854775807 - 1" if value == -(2**63) else str(value)
    else:
        text = repr(value) if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")
    return f"({text})" if text[0] == "-" else text


def _member(type_: Type) -> str:
    """Which member of a `Word` holds a value of this type."""
    return "f" if type_ == FLOAT else "i" if type_.name in ("int", "bool", "unit") else "p"


class _Emitter:
    def __init__(self, program: Program, counting: bool, trap_nan: bool) -> None:
        self.counting, self.trap_nan = counting, trap_nan
        header = re.sub(r"(?s)/\*.*?\*/", "", Path(__file__).with_name("nablam.h").read_text(encoding="utf-8"))
        # The header's globals and macros, and of its parameters the two that generated code names.
        taken = re.findall(r"\w+(?=\()|\b[A-Z]\w*|true|false|shapes|hoisted|sprawling|run|room", header)
        self.names = Names({*_KEYWORDS.split(), *taken})
        self.layout = Layout(program, self.names)
        self.main = Function("main", (), program.main.result.type)
        self.bodies = {**program.functions, self.main: program.main}
        self.ownership = Ownership(self.bodies, self.layout)
        # The prefix keeps a function of the user's from standing in for one that the C compiler calls, like memcpy.
        self.functions = {function: self.names.fresh("nab_" + identifier(function.name)) for function in self.bodies}
        self.uses = Counter(c.uses(*program.bodies))
        self.texts: dict[Atom, str] = {}
        self.places: list[Binding] = []
        self.hoisted: set[Binding] = set()
        self.lines: list[str] = []
        self.depth = 0
        self.alone = False  # Whether the function at hand jumps only to itself.

    def translate(self) -> Translation:
        ownership = self.ownership
        calls = [b for b in c.walk(*self.bodies.values()) if b not in ownership.jumps]
        called = {self.main, *[b.operator.function for b in calls if isinstance(b.operator, c.Call)]}
        self.lines += ['#include "nablam.h"', "", *self.layout.declarations(), ""]
        for function in [function for function in self.bodies if function in called]:
            self.line(self.head(function, [self.layout.c_types[type_] for type_ in function.parameters]) + ";")
        for group in ownership.groups:
            with self.names.scope():
                self.group(group, [function for function in group if function in called])
        self.lines += ["", f"void program(Run *run, Int room) {{ {self.functions[self.main]}(run, room); }}", ""]
        return Translation("\n".join(self.lines), self.places, self.layout)

    # ---- Text ----

    def line(self, text: str) -> None:
        self.lines.append("    " * min(self.depth, _DEEPEST_INDENT) + text)

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening + " {")
        self.depth += 1
        with self.names.scope():
            yield
        self.depth -= 1
        if closing:
            self.line(closing)

    def text(self, atom: Atom) -> str:
        return _literal(atom.value) if isinstance(atom, Const) else "0" if atom.type == UNIT else self.texts[atom]

    def wide(self, atom: Atom) -> str:
        """Among constants alone, C would compute with 32 bits."""
        return (
            re.sub(r"\d+", r"\g<0>L", self.text(atom), count=1)
            if isinstance(atom, Const) and atom.type == INT
            else self.text(atom)
        )

    def bare(self, atom: Atom) -> str:
        """The text where it needs no brackets. One that starts with a bracket is in a pair of them."""
        text = self.text(atom)
        return text[1:-1] if text[0] == "(" else text

    def declare(self, variable: Var, stem: str = "") -> str:
        name = identifier(variable.name or stem)
        self.texts[variable] = name = self.names.fresh(name[0].lower() + name[1:])
        type_ = variable.type.arguments[0] if variable in self.ownership.locals else variable.type
        return declare(self.layout.c_types[type_], name)

    def temporary(self, stem: str, type_: Type, value: str) -> str:
        variable = Var(stem, type_)
        self.line(f"{self.declare(variable)} = {value};")
        return self.texts[variable]

    def at(self, binding: Binding) -> int:
        if not self.places or self.places[-1] is not binding:
            self.places.append(binding)
        return len(self.places) - 1

    # ---- Counts ----

    def retain(self, text: str, type_: Type) -> None:
        for path in () if text.startswith("CONSTANT(") else self.layout.pointers(type_):
            self.line(f"retain({text}{path});")

    def release(self, owners: Iterable[Var]) -> None:
        for owner in owners:
            for path in self.ownership.pointers(owner):
                self.line(f"release(run, {self.texts[owner]}{path});")

    def take(self, atoms: Sequence[Atom], dying: Owners, lent: Sequence[Atom] = ()) -> list[str]:
        """Values with a count each: a variable's own if this is its last use and nothing in `lent` needs it."""
        pinned = self.ownership.owners(lent)
        for atom in atoms:
            if isinstance(atom, Var) and atom in dying and atom not in pinned:
                del dying[atom]
            elif isinstance(atom, Var):
                self.retain(self.text(atom), atom.type)
        return [self.bare(atom) for atom in atoms]

    # ---- Functions and blocks ----

    def head(self, function: Function, parameters: Sequence[str], name: str = "") -> str:
        signature = f"{name or self.functions[function]}({', '.join(['Run *run', 'Int room', *parameters])})"
        storage = "static inline " if c.size(self.bodies[function]) <= _LARGEST_INLINE else "static "
        return storage + declare(self.layout.c_types[function.result], signature)

    def group(self, group: list[Function], entries: list[Function]) -> None:
        """Functions that jump to each other share one C function. With several ways in, each gets a wrapper."""
        if not entries:
            return
        self.lines.append("")
        self.alone = len(group) == 1
        declared = {f: [self.declare(parameter) for parameter in self.bodies[f].parameters] for f in group}
        first, shared = entries[0], self.functions[entries[0]] + "_" if len(entries) > 1 else ""
        with self.braces(self.head(first, ["int entry", "void **arguments"] if shared else declared[first], shared)):
            inside = c.walk(*[self.bodies[function] for function in group])
            if sum(isinstance(b.operator, c.Construct | c.MakeArray) for b in inside) > _MOST_INLINE_OBJECTS:
                self.line("enum { sprawling = true };")
            if self.counting:
                self.line("if (room < run->least_room) run->least_room = room;")
            for function in group:
                if shared or function is not first:
                    self.line("; ".join(declared[function]) + ";")
            for number, function in enumerate(entries if shared else ()):
                with self.braces(f"if (entry == {number})"):
                    for i, parameter in enumerate(self.bodies[function].parameters):
                        pointer = declare(self.layout.c_types[parameter.type], "*")
                        self.line(f"{self.texts[parameter]} = *({pointer})arguments[{i}];")
                    self.line(f"goto {self.functions[function]};")
            for function in sorted(group, key=lambda function: function is not first):
                body = self.bodies[function]
                owned = [parameter for parameter in body.parameters if self.ownership.is_owned(parameter)]
                if self.ownership.jumps.isdisjoint(c.walk(body)):
                    self.block(body, owned, "return")
                elif self.alone:
                    with self.hoisted_loop(Hoisting(body, self.wide, self.ownership).recursion(), "while (true)"):
                        self.block(body, owned, "return")
                else:
                    with self.braces(self.functions[function] + ":"):
                        self.block(body, owned, "return")
        for number, function in enumerate(entries if shared else ()):
            addresses = ", ".join("&" + self.texts[parameter] for parameter in self.bodies[function].parameters)
            with self.braces(self.head(function, declared[function])):
                self.line(f"return {shared}(run, room, {number}, (void *[]){{{addresses}}});")

    def block(self, block: Block, owned: Iterable[Var], into: str) -> None:
        """Run a block, which gives up the counts of `owned`. `into` is `return`, `x =`, or empty to drop a unit."""
        ownership, end = self.ownership, len(block.bindings)
        last = dict.fromkeys(owned, -1)
        for i, binding in enumerate(block.bindings):
            last.update({owner: i for owner in ownership.needs(binding) if owner in last})
            last.update({binding.target: i} if ownership.is_owned(binding.target) else {})
        last.update({owner: end for owner in ownership.owners([block.result]) if owner in last})
        deaths: list[Owners] = [{} for _ in range(end + 2)]
        for owner, i in last.items():
            deaths[i][owner] = None
        self.release(deaths[-1])
        used_here = {argument for binding in block.bindings for argument in binding.arguments} | {block.result}
        for binding, dying in zip(block.bindings, deaths, strict=False):
            target, operator = binding.target, binding.operator
            unused = {target: dying.pop(target)} if target in dying else {}
            if binding in ownership.jumps:
                return self.jump(binding, dying)
            if isinstance(operator, c.Prim) and PRIMITIVES[operator.name].signature == "string -> 'a":
                return self.line(f"FAIL({self.at(binding)}, {self.text(binding.arguments[0])});")
            if isinstance(operator, c.If | c.Match):
                if binding is block.tail:
                    return self.branch(binding, dying, into)
                if target.type != UNIT:
                    self.line(self.declare(target) + ";")
                self.branch(binding, dying, "" if target.type == UNIT else self.texts[target] + " =")
                dying.clear()
            elif value := self.operation(binding, dying):
                owns = ownership.is_owned(target) or not ownership.pointers(target)
                if binding is block.tail and owns and not dying and target.type != UNIT:
                    return self.line(f"{into} {value};")
                self.name_value(binding, value, once_here=self.uses[target] == 1 and target in used_here)
            self.release(dying | unused)
        (result,) = self.take([block.result], deaths[end])
        self.release(deaths[end])
        if into:
            self.line(f"{into} {result};")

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
            self.line(f"{self.declare(target, row.noun or row.name if row else '')} = {value};")

    def branch(self, binding: Binding, dying: Owners, into: str) -> None:
        (subject,), blocks = binding.arguments, binding.blocks
        if not isinstance(binding.operator, c.Match):
            with self.braces(f"if ({self.bare(subject)})", closing=""):
                self.block(blocks[0], dying, into)
            with self.braces("} else"):
                self.block(blocks[1], dying, into)
            if self.lines[-2].strip() == "} else {":
                del self.lines[-2]
            return
        value, shapes = self.text(subject), self.layout.shapes
        boxed = [tag for tag, fields in enumerate(self.layout.constructors(subject.type)) if fields]
        # With one constructor that has fields, as in a list, the tag needs no load.
        tag_text = f"SOLE_TAG({value}, {shapes[subject.type, boxed[0]]})" if len(boxed) == 1 else f"tag({value})"
        with self.braces(f"switch ({tag_text})"):
            for tag, case in zip(binding.operator.tags, blocks, strict=True):
                shape = "" if tag is None else shapes[subject.type, tag]
                with self.braces(f"case {shape}:" if shape else "default:", "}" if into == "return" else "} break;"):
                    for i, field in enumerate(case.parameters):
                        if self.uses[field]:
                            self.line(f"{self.declare(field)} = AS({shape}, {value})->_{i};")
                    self.block(case, dying, into)
            if None not in binding.operator.tags:
                self.line("default: __builtin_unreachable();")

    def arguments(self, callee: Function, binding: Binding, dying: Owners) -> list[str]:
        pairs = list(zip(self.bodies[callee].parameters, binding.arguments, strict=True))
        handed = [argument for parameter, argument in pairs if self.ownership.is_owned(parameter)]
        self.take(handed, dying, [argument for parameter, argument in pairs if not self.ownership.is_owned(parameter)])
        return [self.bare(argument) for argument in binding.arguments]

    def jump(self, binding: Binding, dying: Owners) -> None:
        assert isinstance(binding.operator, c.Call)
        callee = binding.operator.function
        moves, assigned = [], set[str]()
        for parameter, value in zip(
            self.bodies[callee].parameters, self.arguments(callee, binding, dying), strict=True
        ):
            name = self.texts[parameter]
            if value != name:
                if not assigned.isdisjoint(re.findall(r"\w+", value)):
                    value = self.temporary("next_" + name, parameter.type, value)
                moves.append(f"{name} = {value};")
                assigned.add(name)
        self.release(dying)
        for move in [*moves, "continue;" if self.alone else f"goto {self.functions[callee]};"]:
            self.line(move)

    # ---- Operations. Each gives the expression for its target, or nothing if it has dealt with the target. ----

    def operation(self, binding: Binding, dying: Owners) -> str:
        target, arguments, c_type = binding.target, binding.arguments, self.layout.c_types[binding.target.type]
        match binding.operator:
            case c.Prim(name):
                return self.primitive(name, binding, dying)
            case c.Field(index):
                return "" if target.type == UNIT else f"{self.text(arguments[0])}._{index}"
            case c.MakeTuple():
                parts = self.take(arguments, dying) if self.ownership.is_owned(target) else map(self.bare, arguments)
                return f"({c_type}){{{', '.join(parts)}}}"
            case c.Construct(tag) if not arguments:
                self.texts[target] = f"CONSTANT({self.layout.shapes[target.type, tag]})"
            case c.Construct(tag):
                fields = ", ".join(self.take(arguments, dying))
                return f"NEW({self.at(binding)}, {self.layout.shapes[target.type, tag]}, {fields})"
            case c.MakeArray():
                array, item = self.new_array(binding, str(len(arguments))), target.type.arguments[0]
                if arguments:
                    self.line(f"FILL({array}, {self.layout.c_types[item]}, {', '.join(self.take(arguments, dying))});")
            case c.Call(callee):
                step = "recurse" if binding in self.ownership.recursive else "deeper"
                room = "room" if binding in self.ownership.tails else f"{step}(run, {self.at(binding)}, room)"
                return f"{self.functions[callee]}({', '.join(['run', room, *self.arguments(callee, binding, dying)])})"
            case c.While():
                with self.braces("while (true)"):
                    goes_on = Var("goes_on", binding.blocks[0].result.type)
                    self.line(self.declare(goes_on) + ";")
                    self.block(binding.blocks[0], (), self.texts[goes_on] + " =")
                    self.line(f"if (!{self.texts[goes_on]}) break;")
                    self.block(binding.blocks[1], (), "")
            case c.For() | c.Generate():
                self.loop(binding)
            case other:
                raise CompilerBug(f"the C back end met {other}")
        return ""

    def new_array(self, binding: Binding, size: str) -> str:
        shape = self.layout.shapes[binding.target.type, 0]
        self.line(f"{self.declare(binding.target, 'array')} = NEW_ARRAY({self.at(binding)}, {shape}, {size});")
        return self.texts[binding.target]

    def loop(self, binding: Binding) -> None:
        (body,), ends = binding.blocks, [self.text(argument) for argument in binding.arguments]
        array = self.new_array(binding, ends[0]) if isinstance(binding.operator, c.Generate) else ""
        down = binding.operator == c.For(-1)
        low, high = ("0", f"({ends[0]} - 1)") if array else ends[::-1] if down else ends
        hoisting = Hoisting(body, self.wide, self.ownership).for_loop(low, high)
        with self.names.scope():
            self.declare(body.parameters[0], "i")
            i, closing = self.texts[body.parameters[0]], "}"
            within = hoisting.promised or (array and hoisting.safe)  # Then it cannot run to the largest int.
            if within and low == "0" and not down and ("=", "0L") in hoisting.tests.values():
                head, closing = f"PEEL({i}, {ends[0] if array else f'{high} + 1'},", "})"
            elif not array:
                head = f"FOR_{'DOWN' if down else 'UP'}({i}, {', '.join(ends)})"
            else:
                head = f"for (Int {i} = 0; {i} < {ends[0]}; {i}++)"
            with self.hoisted_loop(hoisting, head, closing):
                self.block(body, (), f"{array}->items[{i}] =" if array else "")

    def hoisted_loop(self, hoisting: Hoisting, head: str, closing: str = "}") -> AbstractContextManager[None]:
        self.hoisted |= hoisting.safe
        if hoisting.safe:
            self.line(f"HOIST({' && '.join(hoisting.conditions)},")
        return self.braces(head, closing + ")" if hoisting.safe else closing)

    def primitive(self, name: str, binding: Binding, dying: Owners) -> str:
        row, target, arguments = PRIMITIVES[name], binding.target, binding.arguments
        texts = [self.text(argument) for argument in arguments]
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
                return f"{texts[0]}->length"
            case "Array.make":
                array = self.new_array(binding, texts[0])
                with self.braces(f"for (Int i_ = 0; i_ < {array}->length; i_++)"):
                    self.line(f"{array}->items[i_] = {self.take(arguments[1:], {})[0]};")
                return ""
            case "Array.of_list":
                cons = self.layout.shapes[arguments[0].type, CONS]
                each = f"for (Variant *rest_ = {texts[0]}; !is_constant(rest_); rest_ = AS({cons}, rest_)->_1)"
                count = self.temporary("count", INT, "0")
                self.line(f"{each} {count}++;")
                array = self.new_array(binding, count)
                with self.braces(each):
                    self.retain(f"AS({cons}, rest_)->_0", target.type.arguments[0])
                    self.line(f"{array}->items[{array}->length - {count}--] = AS({cons}, rest_)->_0;")
                return ""
        words = ", ".join(f"{{.{_member(a.type)} = {self.bare(a)}}}" for a in arguments) or "{0}"
        if not row.c:
            return f"ASK({self.at(binding)}, {words})" + ("" if target.type == UNIT else f".{_member(target.type)}")
        if all(isinstance(argument, Const) for argument in arguments):
            texts = [self.wide(argument) for argument in arguments]
        if name in COMPARISONS and arguments[0].type == STRING:
            texts = [f"compare({', '.join(texts)})", "0"]
        if re.fullmatch(r"\w+\(.*\)", row.c):  # The operands of a call need no brackets.
            texts = [self.bare(argument) for argument in arguments]
        value = row.c.format(*texts, at=f"run, {self.at(binding)}" if "{at}" in row.c else "")
        if self.trap_nan and row.partials:
            value = self.temporary(row.noun, FLOAT, value)
            self.line(f"if (RARELY({value} != {value})) ASK({self.at(binding)}, {words});")
        return value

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
