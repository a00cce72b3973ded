"""The words of values in vector code, and their loads and stores."""

from typing import NamedTuple

from nablam.lang.core import Atom, Binding, Const, Var
from nablam.lang.sums import Addend
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type
from nablam.runtime.native.lanes.plan import Kind, Local, Pace, Plan, is_checked, words
from nablam.runtime.native.layout import declare, identifier, leaves
from nablam.runtime.native.writer import Writer

SAME, COUNTING, VARYING = Pace
LONGEST_UNMEASURED = 256  # A row whose length the turn never asks for may be read only in small part.


class Word(NamedTuple):
    """`text` is C. For a counting int it is that of the first lane, and `ahead` leads on to the part at hand."""

    text: str
    kind: Kind
    type: Type
    ahead: str = ""

    @property
    def vector(self) -> str:
        if self.kind is VARYING:
            return self.text
        if self.kind is COUNTING:
            return f"COUNTING({self.text}{self.ahead})"
        return f"FLOATS({self.text})" if self.type == FLOAT else f"INTS({'-' * (self.type == BOOL)}{self.text})"

    @property
    def bits(self) -> str:
        return f"(Ints){self.vector}" if self.type == FLOAT else self.vector

    def as_kind(self, kind: Kind) -> str:
        return self.vector if kind is VARYING else self.text


def vector_type(type_: Type) -> str:
    return "Floats" if type_ == FLOAT else "Ints"


class Values:
    """`masks` has that of the turns, and then one for each divergent branch around the code at hand.

    In a wide loop, what varies is an array of parts, and its text is that of the `part` at hand.
    """

    def __init__(self, writer: Writer, plan: Plan, leave: str) -> None:
        self.writer, self.plan, self.line, self.leave = writer, plan, writer.line, leave
        self.loose, self.wide = plan.loose, plan.wide
        self.parts, self.part, self.ahead = ("PARTS", "[part]", " + part * LANES") if self.wide else ("1", "", "")
        self.full = "full"  # C that holds only if all turns count.
        self.borrowed: list[str] = []  # The local sums of rows, as the arguments of `return_rows`.
        self.waiting: dict[Binding, str] = {}  # Shared sums whose terms are first put here.
        self.strips: dict[Binding, str] = {}  # Those of the delayed sums.
        self.words: dict[Atom, list[Word]] = {}
        self.masks: list[str] = []

    @property
    def mask(self) -> str:
        return self.masks[-1]

    def of(self, atom: Atom) -> list[Word]:
        if atom in self.words:
            return self.words[atom]
        whole = self.writer.code(atom, wide=isinstance(atom, Const)).enclosed
        return [Word(whole + path, SAME, type_) for path, type_ in leaves(atom.type)]

    def one(self, atom: Atom) -> Word:
        return self.of(atom)[0]

    def each(self, statement: str) -> None:
        """A statement on vectors."""
        self.line(f"ALL({statement})" if self.wide else statement + ";")

    def some(self, lanes: str) -> str:
        return f"SOME({lanes})" if self.wide else f"any({lanes})"

    def joined(self, word: Word) -> str:
        """The sum of the parts."""
        return f"JOINED({vector_type(word.type)}, +, {word.text})" if self.wide else word.text

    def fresh(self, stem: str) -> str:
        name = identifier(stem)
        return self.writer.names.fresh(name[0].lower() + name[1:])

    def new(self, stem: str, kind: Kind, type_: Type, value: str = "") -> Word:
        """A C variable."""
        if type_ == UNIT and kind is SAME:
            return Word("0", SAME, UNIT)
        plain = self.writer.layout.c_types[type_]
        c_type = "Ints *" if isinstance(kind, Local) else vector_type(type_) if kind is VARYING else plain
        name = self.fresh(stem)
        if kind is VARYING and self.wide:
            self.line(f"{c_type} {name}[PARTS]{' = {0}' * (value == '{0}')};")
            if value not in ("", "{0}"):
                self.each(f"{name}[part] = {value}")
            return Word(name + self.part, kind, type_)
        self.line(declare(c_type, name) + f" = {value}" * bool(value) + ";")
        return Word(name, kind, type_, self.ahead * (kind is COUNTING))

    def define(self, variable: Var, values: list[str], kinds: list[Kind] | None = None) -> list[Word]:
        triples = zip(kinds or self.plan.of(variable), words(variable.type), values, strict=True)
        self.words[variable] = [self.new(variable.name, *triple) for triple in triples]
        return self.words[variable]

    def leave_if(self, condition: str, varying: bool = False) -> None:
        self.line(f"if (RARELY({self.some(f'{self.mask} & ({condition})') if varying else condition})) {self.leave};")

    def agreed(self, stem: str, word: Word) -> Word:
        """What all lanes have, or else the vector code leaves."""
        if word.kind is SAME:
            return word
        first = f"first_of({word.vector}, {self.mask})"
        common = self.new(stem, SAME, INT, "0" if self.wide else first)
        if self.wide:
            self.line(f"EACH(if (any({self.mask})) {common.text} = {first})")
        self.leave_if(f"{word.vector} != {common.text}", varying=True)
        return common

    # ---- Arrays ----

    def scaled(self, count: int | str) -> str:
        """So many words of a local array, in vectors."""
        return f"{count} * PARTS" if self.wide else str(count)

    def length(self, array: Word) -> Word:
        if array.kind is VARYING:
            return self.new("lengths", VARYING, INT, f"gather({array.text} + 8, {self.mask})")
        return Word(f"LENGTH({array.text})" if isinstance(array.kind, Local) else f"{array.text}->length", SAME, INT)

    def new_array(self, binding: Binding, length: str) -> Word:
        """A local array for the binding's target, with nothing in it yet."""
        target, name = binding.target, self.fresh(binding.target.name or "array")
        width, early = len(words(target.type.arguments[0])), str(binding not in self.plan.late).lower()
        self.line(f"LOCAL({name}, {self.writer.at(binding)}, {length}, {self.scaled(width)}, {early}, {self.leave});")
        self.words[target] = [Word(name, self.plan.of(target)[0], target.type)]
        return self.words[target][0]

    def copy_rows(self, binding: Binding) -> None:
        rows = self.one(binding.target)
        length = self.agreed("length", self.length(rows)).text
        if binding.target not in self.plan.measured:
            self.leave_if(f"{length} > {LONGEST_UNMEASURED}")
        copy, width = self.new_array(binding, length), len(words(rows.type.arguments[0]))
        start = copy.text + " + part" * self.wide
        arguments = f"{start}, {self.parts}, {rows.text}, {length} * {width}, {self.mask}"
        if binding.target in self.plan.summed:
            self.borrowed.append(arguments)
            if self.loose:
                with self.writer.braces(f"for (Int i_ = 0; i_ < {length}; i_++)"):
                    return self.write(copy, Word("i_", SAME, INT), [Word("-0.0", SAME, FLOAT)])
            odd = f"2 * COUNTING(0{self.ahead}) + 1"  # No row lies there.
            every = self.new("rows", VARYING, INT, f"CHOOSE(Ints, {self.mask}, {rows.text}, {odd})").text
            self.leave_if(f"repeats((Int *)&{every.removesuffix(self.part)}, {self.scaled('LANES')})")
        self.each(f"copy_rows({arguments})")

    def return_rows(self) -> None:
        for arguments in self.borrowed:
            self.each(f"return_rows({arguments}, {str(self.loose).lower()})")

    def place(self, access: Binding, checked: bool) -> tuple[Word, Word]:
        array, index = map(self.one, access.arguments[:2])
        if checked:
            length = self.length(array)
            if index.kind is SAME and length.kind is SAME:
                self.leave_if(f"(unsigned long){index.text} >= {length.text}")
            else:
                self.leave_if(f"OUTSIDE({index.vector}, {length.vector})", varying=True)
        return array, index

    def addresses(self, array: Word, index: Word, k: int) -> str:
        """Of the word k of each lane's item."""
        width = len(words(array.type.arguments[0]))
        if isinstance(array.kind, Local):
            start = f"{array.text} + {self.scaled(k)}{' + part' * self.wide}"
            return f"(Int)({start}) + 8 * ({index.vector} * {self.scaled(width)} * LANES + lane_numbers())"
        return f"{array.vector} + 8 * ({index.vector} * {width} + {2 + k})"

    def cell(self, array: Word, index: Word, k: int, part: str = "part") -> str:
        """The word k of an item that all lanes share, or of the first of their items."""
        item = leaves(array.type.arguments[0])
        if isinstance(array.kind, Local):
            word = f"({index.text} * {len(item)} + {k})" if len(item) > 1 else index.text
            return f"{array.text}[{self.scaled(word)}{f' + {part}' * self.wide}]"
        return f"{array.text}->items[{index.text}{index.ahead}]{item[k][0]}"

    def is_run(self, array: Word, index: Word) -> bool:
        """Whether the lanes' items lie side by side."""
        return array.kind is SAME and index.kind is COUNTING and len(words(array.type.arguments[0])) == 1

    def read(self, binding: Binding) -> None:
        (array, index), values, kinds = self.place(binding, is_checked(binding)), [], list[Kind]()
        local = isinstance(array.kind, Local)
        for k, (kind, type_) in enumerate(zip(self.plan.of(binding.target), words(binding.target.type), strict=True)):
            kinds.append(VARYING if binding.target in self.plan.copied else kind)
            if kinds[-1] is not VARYING:
                cast = "Ints *" if isinstance(kind, Local) else self.writer.layout.c_types[type_]
                values.append(
                    f"({cast}){'-' * (type_ == BOOL)}{self.cell(array, index, k, '0')}[0]"
                    if local
                    else self.cell(array, index, k)
                )
                continue
            if local and index.kind is SAME:
                bits = self.cell(array, index, k)
            elif self.is_run(array, index):
                bits = f"load(&{self.cell(array, index, k)}, {self.mask})"
            else:
                bits = f"gather({self.addresses(array, index, k)}, {self.mask})"
            values.append(f"(Floats){bits}" if type_ == FLOAT else "-" * (type_ == BOOL and not local) + bits)
        self.define(binding.target, values, kinds)

    def write(self, array: Word, index: Word, item: list[Word], masked: bool = True) -> None:
        for k, word in enumerate(item):
            bits = word.bits if isinstance(array.kind, Local) or word.type != BOOL else f"-{word.bits}"
            if isinstance(array.kind, Local) and index.kind is SAME:
                cell = self.cell(array, index, k)
                blends = masked and len(self.masks) > 1 + array.kind.depth
                self.each(f"{cell} = {f'CHOOSE(Ints, {self.mask}, {bits}, {cell})' if blends else bits}")
            elif self.is_run(array, index):
                full = self.full if len(self.masks) == 1 else f"!any(~{self.mask})"
                self.each(f"store(&{self.cell(array, index, k)}, {bits}, {self.mask}, {full})")
            else:
                self.each(f"scatter({self.addresses(array, index, k)}, {bits}, {self.mask})")

    # ---- Sums ----

    def signed(self, addend: Addend) -> str:
        amount = self.one(addend.amount).vector
        return amount if addend.sign == "+" else f"-{amount}"

    def term(self, addend: Addend) -> Word:
        """It adds nothing in the lanes that do not count."""
        term = self.new("term", VARYING, addend.amount.type, self.signed(addend))
        counted = f"{term.text} = counted({term.text}, {self.mask})"
        if term.type != FLOAT:
            self.each(f"{term.text} &= {self.mask}")
        elif len(self.masks) > 1:
            self.each(counted)
        else:
            self.line(f"UNLESS({self.full}, {f'ALL({counted})' if self.wide else counted})")
        return term

    def add_across(self, cell: str, term: Word) -> None:
        if term.type == FLOAT and not self.loose:
            self.each(f"{cell} = added_in_order({cell}, {term.text})")
        else:
            self.line(f"{cell} += sum_of{'_ints' * (term.type == INT)}({self.joined(term)});")

    def accumulate(self, store: Binding) -> None:
        sum_ = self.plan.sums[store]
        array, index = self.place(store, is_checked(store) or is_checked(sum_.read))
        paths = [path for path, _ in leaves(array.type.arguments[0])]
        if store in self.strips:
            terms, turn = " + ".join(map(self.signed, sum_.addends)), self.one(self.plan.index).text
            return self.line(f"DELAY({self.strips[store]}, {turn}, &{self.cell(array, index, 0)}, {terms});")
        for addend in sum_.addends:
            k, type_ = paths.index("".join(f"._{step}" for step in addend.path)), addend.amount.type
            if store in self.waiting:
                self.each(f"{self.waiting[store]} = (Ints){self.term(addend).text}")
            elif array.kind is SAME and index.kind is SAME:
                self.add_across(self.cell(array, index, k), self.term(addend))
            elif self.is_run(array, index):
                old = f"({vector_type(type_)})load(&{self.cell(array, index, k)}, {self.mask})"
                self.write(array, index, [Word(f"({old} + {self.signed(addend)})", VARYING, type_)])
            else:
                added = f"scatter_{vector_type(type_).lower()}_added"
                self.each(f"{added}({self.addresses(array, index, k)}, {self.signed(addend)}, {self.mask})")
