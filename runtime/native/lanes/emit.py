"""The turns of a marked loop as vector code."""

from nablam.lang import core as c
from nablam.lang.core import Binding, Block
from nablam.lang.effects import allocates, reads, writes
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.sums import summed_states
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
    def turns(self, turn: str, last: str, leave: str) -> None:
        """A state takes its terms when nothing can make the turns leave any more."""
        plan, target = self.plan, self.plan.loop.target
        if plan.copied or any(allocates(binding.operator) for binding in c.walk(plan.turn)):
            self.line(f"Region region, empty = next_chunk(run, AT({self.writer.at(plan.loop)}), 0, 0, false);")
            restart = "region = empty;"
        else:
            restart = ""
        totals = [word.text for word in self.of(target)] if plan.states else []
        apart = [
            self.new("sums", VARYING, s.type, "FLOATS(-0.0)" if s.type == FLOAT else "INTS(0)") if self.loose else None
            for s in plan.states
        ]
        with self.writer.braces(f"for (; {turn} <= {last}; {turn} += LANES)"):
            self.line(restart) if restart else None
            self.words[plan.index] = [Word(turn, COUNTING, INT)]
            self.masks.append(self.new("turns", VARYING, BOOL, f"COUNTING({turn}) <= {last}").text)
            self.changing = set(c.variables(plan.turn))
            self.bindings(plan.turn)
            for total, sums, (state, (_, addends)) in zip(totals, apart, plan.states.items(), strict=True):
                terms = [self.new("term", VARYING, state.type, self.term(addend)).text for addend in addends]
                if sums:
                    self.line(f"{sums.text} += {' + '.join(terms)};") if terms else None
                elif terms:
                    self.line(f"EACH_LANE({self.mask}) {', '.join(f'{total} += {term}[l]' for term in terms)};")
            if isinstance(plan.loop.operator, c.Generate):
                self.give(self.one(target), turn)
        self.line(f"{leave}: ;")
        for total, sums in zip(totals, apart, strict=True):
            if sums:
                self.add_across(total, sums.text, sums.type)

    def give(self, array: Word, turn: str) -> None:
        """The items of the comprehension itself."""
        item, layout = self.of(self.plan.turn.result), self.writer.layout
        for k, word in enumerate(item):
            if isinstance(word.kind, Local):
                shape, at = layout.shapes[word.type, 0], self.writer.at(self.plan.loop)
                made = f"lane_as_array(run, AT({at}), {shape}, {word.text}, l)"
                item = [*item[:k], self.new("rows", VARYING, word.type, "{0}"), *item[k + 1 :]]
                self.line(f"EACH_LANE({self.mask}) {item[k].text}[l] = (Int){made};")
        self.write(array, Word(turn, COUNTING, INT), item)

    def bindings(self, block: Block) -> None:
        for binding in block.bindings:
            self.writer.span = binding.span
            if not self.plan.is_skipped(binding):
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
        if name == "times" and not self.changing.issuperset(binding.arguments):
            form = "times_by({1}, {0})" if binding.arguments[0] in self.changing else "times_by({0}, {1})"
        if kind is not VARYING:
            self.define(target, [filled(row.c, [Code(word.text) for word in operands], at=at).text])
        elif form and (name == "not" or all(word.type != BOOL for word in operands)):
            self.define(target, [form.format(*[word.vector for word in operands], mask=self.mask)])
        else:
            vectors = [self.new("operand", VARYING, word.type, word.vector) for word in operands]
            lanes = [Code(f"{'-' * (word.type == BOOL)}{word.text}[l]", word.type == BOOL) for word in vectors]
            (result,), value = self.define(target, ["{0}"]), filled(row.c, lanes, at=at).enclosed
            self.line(f"EACH_LANE({self.mask}) {result.text}[l] = {'-' * (target.type == BOOL)}{value};")

    def assign(self, targets: list[Word], values: list[Word], mask: str = "") -> None:
        for target, value in zip(targets, values, strict=True):
            new = value.as_kind(target.kind)
            chosen = f"CHOOSE({vector_type(target.type)}, {mask}, {new}, {target.text})" if mask else new
            if target.text not in ("0", new):
                self.line(f"{target.text} = {chosen};")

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
            with self.writer.braces("" if all(map(_is_light, c.walk(arm))) else f"if (any({self.mask}))"):
                self.assign(results, self.block(arm), self.mask if arm is otherwise else "")
            self.masks.pop()

    def loop(self, binding: Binding) -> None:
        (turn,), target, operator = binding.blocks, binding.target, binding.operator
        index, *states = turn.parameters
        ends, array, step = [*map(self.one, binding.arguments[:2])], None, 1
        if isinstance(operator, c.Loop):
            initial = [word for argument in binding.arguments[2:] for word in self.of(argument)]
            kinds, step = self.plan.of(target), operator.step
            finals = (
                self.define(target, [word.as_kind(kind) for word, kind in zip(initial, kinds, strict=True)])
                if states
                else []
            )
            first, last = ends[0].text, ends[1].text
            if ends[0].kind is VARYING:
                self.leave_if(
                    f"OUTSIDE({ends[0].vector} + 1, INTS(1L << 62)) | OUTSIDE({ends[1].vector} + 1, INTS(1L << 62))",
                    varying=True,
                )
                first, last = "0", self.agreed("distance", Word(f"({ends[1].vector} - {first})", VARYING, INT)).text
            else:
                last = self.agreed("last", ends[1]).text
        else:
            size = self.agreed("size", ends[0]).text
            array, first, last = self.new_array(binding, size), "0", f"{size} - 1"
        makes = any(allocates(inner.operator) for inner in c.walk(turn)) and not self.plan.keeps_arrays(binding)
        mark = self.fresh("mark") if makes else ""
        if mark:
            self.line(f"Region {mark} = region;")
        # A loose sum takes turns with a second one, so that no addition waits for the one before.
        alternates = (
            self.loose
            and len(states) == 1
            and finals[0][1:] == (VARYING, FLOAT)
            and target.type == FLOAT
            and summed_states(turn)
        )
        spare = self.new("other", VARYING, FLOAT, "FLOATS(-0.0)") if alternates else None
        outer, self.changing = self.changing, set(c.variables(turn))
        with self.writer.names.scope():
            i = Word(self.fresh(index.name or "i"), SAME, INT)
            with self.writer.braces(f"FOR_{'UP' if step > 0 else 'DOWN'}({i.text}, {first}, {last})"):
                self.words[index] = [i]
                if self.plan.of(index) == [VARYING]:
                    self.define(index, [f"{ends[0].vector} + {i.text}"])
                for k, state in enumerate(states):
                    self.define(
                        state, [word.text for word in (finals[part(target.type, k)] if len(states) > 1 else finals)]
                    )
                result = self.block(turn)
                if array:
                    self.write(array, i, result, masked=False)
                elif spare:
                    self.line(f"{finals[0].text} = {spare.text}, {spare.text} = {result[0].vector};")
                elif states:
                    self.assign(finals, result)
                if mark:
                    self.line(f"region = {mark};")
        self.changing = outer
        if spare:
            self.line(f"{finals[0].text} += {spare.text};")


def _is_light(binding: Binding) -> bool:
    operator = binding.operator
    if isinstance(operator, c.Prim):
        return operator.name in EXACT and operator.name not in ("/.", "sqrt")
    return isinstance(operator, c.MakeTuple | c.Field) or (
        isinstance(operator, c.If) and not any(map(fails, binding.blocks))
    )
