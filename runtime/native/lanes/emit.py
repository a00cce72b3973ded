"""The turns of a marked loop as vector code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Var
from nablam.lang.effects import allocates, reads, writes
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.sums import next_states
from nablam.lang.types import BOOL, FLOAT, INT
from nablam.runtime.native.lanes.arithmetic import EXACT, vector_form
from nablam.runtime.native.lanes.plan import DIVISIONS, Local, Plan, fails, is_checked, part
from nablam.runtime.native.lanes.values import COUNTING, SAME, VARYING, Values, Word, vector_type
from nablam.runtime.native.layout import leaves
from nablam.runtime.native.writer import Code, Writer, filled

FEWEST_TURNS = 4


def in_lanes(writer: Writer, plan: Plan, turn: str, last: str, leave: str) -> None:
    """Run the turns from `turn` to `last`, both C variables. At the label `leave`, `turn` is the first one not done."""
    apart = "".join([f" && {writer.text(a)} != {writer.text(b)}" for a, b in plan.apart])
    with writer.braces(f"if (SMALL({turn}) && SMALL({last}) && {last} - {turn} >= {FEWEST_TURNS - 1}{apart})"):
        _Emitter(writer, plan, f"goto {leave}").turns(turn, last, leave)


class _Emitter(Values):
    """`plain` has, for a `times` with a factor that its loop keeps, the C variable that says if it needs no guard.

    `products` are those that a fused multiplication and addition takes care of.
    """

    def __init__(self, writer: Writer, plan: Plan, leave: str) -> None:
        super().__init__(writer, plan, leave)
        self.plain: dict[Binding, str] = {}
        self.products: dict[Atom, Binding] = {}

    def turns(self, turn: str, last: str, leave: str) -> None:
        """A state takes its terms when nothing can make the turns leave any more."""
        plan, target = self.plan, self.plan.loop.target
        if plan.copied or plan.columns or any(allocates(binding.operator) for binding in c.walk(plan.turn)):
            self.line(f"Region region, empty = next_chunk(run, AT({self.writer.at(plan.loop)}), 0, 0, false);")
            restart = "region = empty;"
        else:
            restart = ""
        totals = [word.text for word in self.of(target)] if plan.states else []
        apart = [
            self.new("sums", VARYING, s.type, "FLOATS(-0.0)" if s.type == FLOAT else "INTS(0)") if self.loose else None
            for s in plan.states
        ]
        self.plain |= self.kept_factors(plan.turn)
        lanes, index = self.scaled("LANES"), Word(turn, COUNTING, INT, self.ahead)
        left = self.new("left", VARYING, INT, f"{last} + 1 - {index.vector}").text
        self.strips = {store: self.fresh("strip") for store in plan.delayed}
        for strip in self.strips.values():
            self.line(f"STRIP({strip}, {turn});")
        with self.writer.braces(f"for (; {turn} <= {last}; {turn} += {lanes})"):
            self.line(restart) if restart else None
            self.words[plan.index] = [index]
            self.masks.append(self.new("turns", VARYING, BOOL, f"{left} > 0").text)
            self.each(f"{left} -= {lanes}")
            self.line(f"Bool full = {last} - {turn} >= {lanes} - 1;")
            self.bindings(plan.turn)
            self.return_rows()
            for total, sums, (_, addends) in zip(totals, apart, plan.states.values(), strict=True):
                terms = [self.term(addend).text for addend in addends]
                if sums:
                    self.each(f"{sums.text} += {' + '.join(terms)}") if terms else None
                elif terms:
                    self.each(f"EACH_LANE({self.mask}) {', '.join(f'{total} += {term}[l]' for term in terms)}")
            if isinstance(plan.loop.operator, c.Generate):
                self.give(self.one(target), index)
        self.line(f"{leave}: ;")
        for strip in self.strips.values():
            self.line(f"END_STRIP({strip}, MIN({turn}, {last} + 1));")
        for total, sums in zip(totals, apart, strict=True):
            if sums:
                self.add_across(total, sums)

    def give(self, array: Word, index: Word) -> None:
        """The items of the comprehension itself."""
        item, layout = self.of(self.plan.turn.result), self.writer.layout
        for k, word in enumerate(item):
            if isinstance(word.kind, Local):
                shape, at = layout.shapes[word.type, 0], self.writer.at(self.plan.loop)
                made = f"lane_as_array(run, AT({at}), {shape}, {word.text}, {self.parts}, l{self.ahead})"
                item = [*item[:k], self.new("rows", VARYING, word.type, "{0}"), *item[k + 1 :]]
                self.each(f"EACH_LANE({self.mask}) {item[k].text}[l] = (Int){made}")
        self.write(array, index, item)

    def bindings(self, block: Block) -> None:
        for binding in block.bindings:
            self.writer.span = binding.span
            if not (self.plan.is_skipped(binding) or binding.target in self.products):
                self.binding(binding)
            if binding.target in self.plan.copied:
                self.copy_rows(binding)

    def block(self, block: Block) -> list[Word]:
        self.bindings(block)
        return self.of(block.result)

    def binding(self, binding: Binding) -> None:
        target, arguments, operator = binding.target, binding.arguments, binding.operator
        match operator:
            case c.MakeTuple():
                self.words[target] = [word for argument in arguments for word in self.of(argument)]
            case c.Field(index):
                self.words[target] = self.of(arguments[0])[part(arguments[0].type, index)]
            case c.MakeArray():
                array = self.new_array(binding, str(len(arguments)))
                for k, argument in enumerate(arguments):
                    self.write(array, Word(str(k), SAME, INT), self.of(argument), masked=False)
            case c.Prim("Array.make"):
                size = self.agreed("size", self.one(arguments[0])).text
                array = self.new_array(binding, size)
                if target not in self.writer.unfilled:
                    with self.writer.braces(f"for (Int i_ = 0; i_ < {size}; i_++)"):
                        self.write(array, Word("i_", SAME, INT), self.of(arguments[1]), masked=False)
            case c.Prim("Array.length"):
                length = self.length(self.one(arguments[0]))
                self.define(target, [(self.agreed("length", length) if binding in self.plan.agreed else length).text])
            case c.Prim("!"):
                self.define(target, [f"{self.one(arguments[0]).text}->value{path}" for path, _ in leaves(target.type)])
            case c.Prim() if reads(operator):
                self.read(binding)
            case c.Prim() if self.plan.is_shared_sum(binding):
                self.accumulate(binding)
            case c.Prim() if writes(operator):
                self.write(*self.place(binding, is_checked(binding)), self.of(arguments[2]))
            case c.Prim("+.") if not self.products.keys().isdisjoint(arguments):
                product, other = arguments if arguments[0] in self.products else arguments[::-1]
                operands = [self.one(atom).vector for atom in (*self.products[product].arguments, other)]
                self.define(target, [f"fused({', '.join(operands)})"])
            case c.Prim(name):
                self.arithmetic(binding, name)
            case c.If():
                self.branch(binding)
            case _:
                self.loop(binding)

    def arithmetic(self, binding: Binding, name: str) -> None:
        target, operands, at = (
            binding.target,
            [*map(self.one, binding.arguments)],
            f"run, AT({self.writer.at(binding)})",
        )
        (kind,), row, form = self.plan.of(target), PRIMITIVES[name], vector_form(name, self.loose)
        if binding.operator in DIVISIONS:
            self.leave_if(f"{operands[1].vector} == 0", varying=True)
        elif name == "int_of_float":
            self.leave_if(f"~(abs_lanes({operands[0].vector}) < 0x1p63)", varying=True)
        if binding in self.plain:
            (product,), (a, b) = self.define(target, [""]), [word.vector for word in operands]
            with self.writer.braces(f"if (RARELY(!{self.plain[binding]}))", closing=""):
                self.each(f"{product.text} = times_lanes({a}, {b})")
            with self.writer.braces("} else"):
                self.each(f"{product.text} = {a} * {b}")
        elif kind is not VARYING:
            self.define(target, [filled(row.c, [Code(word.text) for word in operands], at=at).text])
        elif form and (name == "not" or all(word.type != BOOL for word in operands)):
            self.define(target, [form.format(*[word.vector for word in operands], mask=self.mask)])
        else:
            vectors = [self.new("operand", VARYING, word.type, word.vector) for word in operands]
            lanes = [Code(f"{'-' * (word.type == BOOL)}{word.text}[l]", word.type == BOOL) for word in vectors]
            (result,), value = self.define(target, ["{0}"]), filled(row.c, lanes, at=at).enclosed
            self.each(f"EACH_LANE({self.mask}) {result.text}[l] = {'-' * (target.type == BOOL)}{value}")

    def assign(self, targets: list[Word], values: list[Word], unless: str = "") -> None:
        for target, value in zip(targets, values, strict=True):
            new = value.as_kind(target.kind)
            chosen = f"CHOOSE({vector_type(target.type)}, {unless}, {target.text}, {new})" if unless else new
            if target.text not in ("0", new):
                assignment = f"{target.text} = {chosen}"
                self.each(assignment) if target.kind is VARYING else self.line(assignment + ";")

    def branch(self, binding: Binding) -> None:
        target, test, (then, otherwise) = binding.target, self.one(binding.arguments[0]), binding.blocks
        if fails(then) or fails(otherwise):
            negation = ("~" if test.kind is VARYING else "!") * fails(otherwise)
            self.leave_if(negation + test.text, test.kind is VARYING)
            self.words[target] = self.block(otherwise if fails(then) else then)
            return
        if binding in self.plan.agreed:
            test = self.agreed("taken", test)
        results = self.define(target, ["{0}" if kind is VARYING else "" for kind in self.plan.of(target)])
        if binding not in self.plan.divergent:
            for opening, arm in ((f"if ({test.text})", then), ("else", otherwise)):
                with self.writer.braces(opening):
                    self.assign(results, self.block(arm))
            return
        for condition, arm in ((test.text, then), (f"~{test.text}", otherwise)):
            self.masks.append(self.new("mask", VARYING, BOOL, f"{self.mask} & {condition}").text)
            # Code with a check, a loop or a long wait runs only for some lane.
            with self.writer.braces("" if all(map(_is_light, c.walk(arm))) else f"if ({self.some(self.mask)})"):
                self.assign(results, self.block(arm), test.text if arm is otherwise else "")
            self.masks.pop()

    def loop(self, binding: Binding) -> None:
        (turn,), target, operator = binding.blocks, binding.target, binding.operator
        index, *states = turn.parameters
        ends, array, finals = [*map(self.one, binding.arguments[:2])], None, list[Word]()
        if isinstance(operator, c.Loop):
            initial = [word for argument in binding.arguments[2:] for word in self.of(argument)]
            if states:
                kinds = self.plan.of(target)
                finals = self.define(target, [word.as_kind(kind) for word, kind in zip(initial, kinds, strict=True)])
            first, last = self.common_ends(*ends)
        else:
            size = self.agreed("size", ends[0]).text
            array, first, last = self.new_array(binding, size), "0", f"{size} - 1"
        self.products |= self.fusable(turn)
        i = Word(self.fresh(index.name or "i"), SAME, INT)
        with self.turning(binding, i.text, first, last):
            self.words[index] = [i]
            if self.plan.of(index) == [VARYING]:
                self.define(index, [f"{ends[0].vector} + {i.text}"])
            for k, state in enumerate(states):
                self.define(state, [word.text for word in (finals[part(target.type, k)] if states[1:] else finals)])
            result = self.block(self.plan.sums_first(turn))
            if array:
                self.write(array, i, result, masked=False)
            elif states:
                self.assign(finals, result)

    def common_ends(self, first: Word, last: Word) -> tuple[str, str]:
        """Lanes that start at different indices count from 0."""
        if first.kind is not VARYING:
            return first.text, self.agreed("last", last).text
        self.leave_if(" | ".join(f"OUTSIDE({end.vector} + 1, INTS(1L << 62))" for end in (first, last)), varying=True)
        return "0", self.agreed("distance", Word(f"({last.vector} - {first.text})", VARYING, INT)).text

    @contextmanager
    def turning(self, loop: Binding, i: str, first: str, last: str) -> Iterator[None]:
        """The C around the turn of an inner loop."""
        (turn,), down = loop.blocks, isinstance(loop.operator, c.Loop) and loop.operator.step < 0
        columns, flags = self.plan.columns.get(loop, ()), self.kept_factors(turn)
        if columns:
            outside, start = self.marked(), self.new("start", SAME, INT, first).text
            pending = {store: self.waiting_terms(store, f"({i} - {start})") for store in columns}
        makes = any(allocates(inner.operator) for inner in c.walk(turn)) and not self.plan.keeps_arrays(loop)
        mark = self.marked() if makes else ""
        head, closing = f"FOR_{'DOWN' if down else 'UP'}({i}, {first}, {last})", "}"
        if flags and self.wide and not any(inner.blocks for inner in turn.bindings):
            # A copy for the usual case, in which all lanes count and no product needs its guard.
            self.line(f"HOIST(MOSTLY({' && '.join(dict.fromkeys(['full', *flags.values()]))}),")
            flags, self.full, closing = dict.fromkeys(flags, "hoisted"), "hoisted", "})"
        self.plain |= flags
        with self.writer.braces(head, closing):
            yield
            if mark:
                self.line(f"region = {mark};")
            if columns:
                with self.writer.braces(f"if (RARELY({i} - {start} == PENDING - 1))"):
                    self.add_columns(pending, start, "PENDING")
                    self.line(f"{start} += PENDING;")
        self.full = "full"
        if columns:
            with self.writer.braces(f"if ({last} >= {start})"):
                self.add_columns(pending, start, f"{last} - {start} + 1")
            self.line(f"region = {outside};")

    def marked(self) -> str:
        self.line(f"Region {(mark := self.fresh('mark'))} = region;")
        return mark

    def waiting_terms(self, store: Binding, place: str) -> str:
        terms = self.fresh("terms")
        self.line(f"LOCAL({terms}, {self.writer.at(store)}, PENDING, {self.parts}, false, {self.leave});")
        self.waiting[store] = f"{terms}[{self.scaled(place)}{' + part' * self.wide}]"
        return terms

    def add_columns(self, pending: Mapping[Binding, str], start: str, count: str) -> None:
        for store, terms in pending.items():
            sums = self.one(store.arguments[0]).text
            self.line(f"add_columns({sums}->items + {start}, (Floats *){terms}, {count}, {self.parts});")

    def kept_factors(self, turn: Block) -> dict[Binding, str]:
        """Ask of each factor that this loop keeps whether it is an ordinary float."""
        changing, flags, found = set(c.variables(turn)), dict[Atom, str](), {}
        for product in c.applications(["times"], turn):
            kept = next((factor for factor in product.arguments if factor not in changing), None)
            if kept and self.plan.of(product.target) == [VARYING]:
                if kept not in flags:
                    special = self.some(" & ".join([*self.masks[-1:], f"is_special({self.one(kept).vector})"]))
                    flags[kept] = self.new("ordinary", SAME, BOOL, f"!{special}").text
                found[product] = flags[kept]
        return found

    def fusable(self, turn: Block) -> dict[Atom, Binding]:
        """A product that only goes into the next state of a loose loop, as in a dot product or Horner's rule."""
        made, found = {binding.target: binding for binding in turn.bindings}, dict[Atom, Binding]()
        for state in (next_states(turn) or ()) if self.loose else ():
            if isinstance(state, Var) and state in made and made[state].operator == c.Prim("+."):
                terms = [made[x] for x in made[state].arguments if isinstance(x, Var) and x in made]
                for term in [b for b in terms if b.operator == c.Prim("*.")][:1]:
                    if self.plan.of(term.target) == [VARYING] and list(c.uses(turn)).count(term.target) == 1:
                        found[term.target] = term
        return found


def _is_light(binding: Binding) -> bool:
    operator = binding.operator
    if isinstance(operator, c.Prim):
        return operator.name in EXACT and operator.name not in ("/.", "sqrt")
    return isinstance(operator, c.MakeTuple | c.Field) or (
        isinstance(operator, c.If) and not any(map(fails, binding.blocks))
    )
