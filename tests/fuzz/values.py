"""Random types, and for each the ways to build a value and to take one apart."""

from itertools import count

from attrs import evolve, frozen

from tests.fuzz.terms import BOOL, CELLS, FLOAT, INT, UNIT, Term, Type, code

# All are smooth and finite everywhere, or have one kink at a place that no literal hits.
UNARY = ("sin $", "cos $", "tanh $", "- $", "atan $", "exp (sin $)", "sqrt (1.5 + cos $)", "log (2.0 + sin $)")
UNARY += ("$ ** 2.0", "abs ($ - 0.4173)", "max $ 0.1137", "relu ($ + 0.2913)", "sigmoid $", "softplus $")
BINARY = ("$ * $", "$ * $", "$ * $", "$ + $", "$ + $", "$ - $", "sin ($ * $)", "$ / (2.0 + cos $)")
BINARY += (*BINARY, "hypot (2.0 + sin $) $", "(1.5 + sin $) ** cos $", "min ($ + 0.0173) $")
VECTOR, LIST, FUNCTION = Type("array", (FLOAT,), 2), Type("list", (FLOAT,)), Type("->", (FLOAT, FLOAT))
KINDS = ("ref", "ref", "array", "array", "array", "*", "->", "->", "list", "shape", "tree", "point", "box")
KINDS = (*KINDS, *KINDS, "table")
FIELDS = {"point": (("weight", FLOAT), ("part", None)), "box": (("held", None), ("turns", INT))}
ACCESS = {
    "ref": ("!($)", "$ := $"),
    "array": ("$.({})", "$.({}) <- $"),
    "box": ("$.held", "$.held <- $"),
    "table": ("Hashtbl.find $ ({})", "Hashtbl.replace $ ({}) $"),
}
ELEMENTS = {"float": "floats", "*": "tuples", "array": "arrays", "->": "closures"}


@frozen
class Scope:
    """`variables` are terms, each with the number of derivative calls around its binding. `ints` are never negative."""

    variables: tuple = ()
    ints: tuple = ()
    depth: int = 0
    answer: Type | None = None  # That of the `reset` around, if a term may shift.
    handled: tuple = ()
    in_series: bool = False
    quiet: bool = False

    def bind(self, *variables):
        return evolve(self, variables=(*self.variables, *[(variable, self.depth) for variable in variables]))

    def counting(self, name):
        return evolve(self, ints=(*self.ints, name))

    def only(self, wanted):
        return evolve(self, variables=tuple(pair for pair in self.variables if wanted(pair[0].type)))


class Values:
    """Terms without control flow. `size` is about the number of compound forms that a term may have."""

    def __init__(self, random):
        self.random, self.numbers = random, count(1)

    def term(self, type_, scope, size):
        raise NotImplementedError

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, percent):
        return self.random.randint(1, 100) > 100 - percent

    def split(self, size, ways):
        shares = [min(size, 0)] * ways
        for _ in range(size):
            shares[self.random.randrange(ways)] += 1
        return shares

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def variable(self, type_, stem="v"):
        return Term(type_, self.name(stem))

    def type(self, wanted=lambda _: True, depth=2):
        for _ in range(20):
            if wanted(type_ := self._type(depth)):
                return type_
        return next(each for each in (FLOAT, Type("array", (FLOAT,), 2)) if wanted(each))

    def _type(self, depth):
        if depth == 0 or self.chance(25 if depth > 1 else 45):
            return FLOAT
        name = self.pick(*KINDS)
        part = self._type(depth - 1)
        if name == "*":
            return Type(name, self.pick((part, FLOAT), (FLOAT, part), (INT, part), (part, part)))
        if name == "->":
            takes = FLOAT if self.chance(60) else self.type(lambda each: not each.stores_closure, 1)
            return Type(name, (takes, UNIT if self.chance(15) else part))
        return Type(name, (part,), self.pick(2, 2, 3) if name == "array" else 0)

    def constant(self):
        return code(FLOAT, f"{self.pick(1, 1, -1) * self.random.randint(21, 139) / 100}")

    def condition(self, scope):
        cells = [variable for variable, _ in scope.variables if variable.type.name in ("ref", "array", "box")]
        if cells and self.chance(10):
            one = self.pick(*cells)
            return code(BOOL, "$ == $", one, self.pick(*[cell for cell in cells if cell.type == one.type]))
        if scope.ints and self.chance(50):
            return code(BOOL, f"{self.pick(*scope.ints)} {self.pick('= 1', '> 0', 'mod 2 = 0')}")
        return code(BOOL, f"$ {self.pick('<', '>', '>')} {self.pick(0.0137, 0.5713)}", self.term(FLOAT, scope, -1))

    def index(self, length, scope):
        if scope.ints and self.chance(70):
            return f"{self.pick('{}', '{}', '({} + 1)').format(self.pick(*scope.ints))} mod {length}"
        return str(self.random.randrange(length))

    def mix(self, one, other):
        return code(FLOAT, self.pick(*BINARY), *self.pick((one, other), (other, one)))

    def leaf(self, type_, scope, size):
        """Mostly a part of a recent variable. Taking a closure apart needs an argument, so at last it must stop."""
        found = [
            pair for pair in scope.variables if pair[0].type.offers(type_) and (size > -2 or pair[0].type == type_)
        ]
        if not found or self.chance({FLOAT: 6, UNIT: 0}.get(type_, 35)):
            return self.build(type_, scope, size)
        variable, depth = next((pair for pair in reversed(found) if self.chance(50)), None) or self.pick(*found)
        captured = type_ == UNIT and depth < scope.depth
        return self.take(variable, type_, scope, size, *["captured buffer"] * captured)

    def literal(self, type_, number):
        """A value of a data type, whose floats come from the function `number`."""
        return number() if type_ == FLOAT else self.construct(type_, lambda part: self.literal(part, number))

    def construct(self, type_, make):
        part = type_.parts[0] if type_.parts else None
        match type_.name:
            case "unit":
                return code(UNIT, "()")
            case "int":
                return code(INT, f"{self.pick(1, 2)} : int")
            case "*":
                return code(type_, "$, $", *map(make, type_.parts))
            case "ref":
                return code(type_, "ref $", make(part))
            case "array":
                return code(type_, f"[|{'; '.join('$' * type_.length)}|]", *[make(part) for _ in range(type_.length)])
            case "point":
                text, *parts = self.pick(
                    ("{weight = $; part = $}", FLOAT, part), ("{part = $; weight = $}", part, FLOAT)
                )
            case "box":
                text, *parts = "{held = $; turns = 2}", part
            case "table":
                text, *parts = "let t = Hashtbl.create 1 in Hashtbl.add t 0 $; Hashtbl.replace t 1 $; t", part, part
            case "list":
                text, *parts = self.pick(("[$]", part), ("[$; $]", part, part), ("[$; $]", part, part))
            case "shape":
                text, *parts = self.pick(("One $", part), *[("Two ($, $)", FLOAT, part)] * 3, ("Empty",))
            case _:
                text, *parts = self.pick(("Leaf $", part), ("Node (Leaf $, Leaf $)", part, part))
        return code(type_, f"({text}) : {type_}", *map(make, parts))

    def build(self, type_, scope, size):
        """A new value."""
        if type_ == FLOAT:
            return self.constant()
        if type_.name == "->":
            # A closure that could read the cell that it is put in might never return.
            x, inside = self.variable(type_.parts[0], "x"), scope.only(lambda each: not each.stores_closure)
            return code(type_, f"fun ({x.text} : {x.type}) -> $", self.using(x, type_.parts[1], inside, size))
        if type_.name == "array" and self.chance(45):
            return self.new_array(type_, scope, size)
        if type_.name in ("point", "box") and size >= 0 and self.chance(40):
            label, part = self.pick(*FIELDS[type_.name])
            new = self.term(part or type_.parts[0], scope, size)
            return code(type_, f"{{$ with {label} = $}}", self.term(type_, scope, -1), new).tagged("record")
        if type_.name in ("list", "tree") and size >= 0 and self.chance(40):
            text = "$ :: $" if type_.name == "list" else "Node (Leaf $, $)"
            return code(type_, text, self.term(type_.parts[0], scope, size), self.term(type_, scope, -1))
        return self.construct(type_, lambda part: self.term(part, scope, min(size, size // 2)))

    def new_array(self, type_, scope, size):
        (part,), i, way = type_.parts, self.name("i"), self.pick("init", "for", "make", "map", "copy")
        sources = [v for v, _ in scope.variables if v.type.name == "array" and v.type.length == type_.length]
        if way == "copy" and (same := [source for source in sources if source.type == type_]):
            return code(type_, "Array.copy $", self.pick(*same))
        if way == "map" and sources and size >= 0:
            x = self.variable((source := self.pick(*sources)).type.parts[0], "x")
            return code(type_, f"Array.map (fun {x.text} -> $) $", self.using(x, part, scope, size - 1), source)
        if way == "make":
            return code(type_, f"Array.make {type_.length} $", self.term(part, scope, size))
        text = f"[|for {i} < {type_.length} -> $|]" if way == "for" else f"Array.init {type_.length} (fun {i} -> $)"
        return code(type_, text, self.term(part, scope.counting(i), size))

    def using(self, variable, type_, scope, size):
        """A term in which a new variable is likely to count."""
        inside = scope.bind(variable)
        if type_ != FLOAT or not variable.type.offers(FLOAT):
            return self.term(type_, inside, size)
        rest = self.term(FLOAT, inside if size > 0 else scope, size)
        return self.mix(self.take(variable, FLOAT, scope, min(size, 0)), rest)

    def take(self, whole, goal, scope, size, *features):
        """A `goal` from inside `whole`."""
        type_, small = whole.type, min(size, 0) - 1
        if type_ == goal:
            return whole.tagged(*features)
        part = type_.parts[0]

        def then(inner, text, feature, *children):
            return self.take(code(inner, text, whole, *children), goal, scope, size, *features, feature)

        if goal == UNIT and type_.name in CELLS and (not part.offers(UNIT) or self.chance(50)):
            return self.write(whole, scope, size, *features)
        match type_.name:
            case "->":
                return then(type_.parts[1], "$ $", "closure", self.term(part, scope, small))
            case "ref":
                return then(part, "!($)", "ref")
            case "point" if goal == FLOAT and self.chance(40):
                return then(FLOAT, "$.weight", "record")
            case "point":
                return then(part, self.pick("$.part", "let {part; _} = $ in part"), "record")
            case "box":
                return then(part, self.pick("$.held", "match $ with {held = h; _} -> h"), "mutable field")
            case "table":
                return then(part, f"Hashtbl.find $ ({self.index(2, scope)})", "table")
            case "*":
                side = self.pick(*[side for side in (0, 1) if type_.parts[side].offers(goal)])
                return then(type_.parts[side], ("fst $", "snd $")[side], "tuple")
            case "array":
                features = (*features, "array", *[f"array of {n}" for key, n in ELEMENTS.items() if key == part.name])
                if goal != FLOAT or size < 0 or self.chance(75):
                    return then(part, f"$.({self.index(type_.length, scope)})", "array")
        x, go = self.variable(part, "x"), self.name("go")
        feature = {"array": "array", "list": "list"}.get(type_.name, "variant")
        inner = self.take(x, goal, scope, size, *features, feature)
        if goal == FLOAT and type_.name == "tree":
            text = f"let rec {go} = function Leaf {x.text} -> $ | Node (l, r) -> {go} l * sin ({go} r) in {go} $"
            return code(goal, text, inner, whole)
        if goal == FLOAT and (type_.name == "array" or (type_.name == "list" and self.chance(60))):
            text = f"{type_.name.title()}.fold_left (fun s {x.text} -> s * 0.5 + $) 0.1 $"
            return code(goal, text, inner, whole)
        if goal == FLOAT and type_.name == "shape":
            text = f"match $ with Empty -> 0.3 | One {x.text} -> $ | Two (w, {x.text}) -> w * $"
            return code(goal, text, whole, inner, inner)
        pattern = {
            "list": "_ :: {0} :: _ | [{0}]",
            "shape": "One {0} | Two (_, {0})",
            "tree": "Leaf {0} | Node (Leaf {0}, _)",
        }
        text = f"match $ with {pattern[type_.name].format(x.text)} -> $ | _ -> $"
        return code(goal, text, whole, inner, self.build(goal, scope.only(FLOAT.__eq__), -2))

    def write(self, cell, scope, size, *features):
        (part,), kind = cell.type.parts, cell.type.name
        new = self.term(part, scope, size if part == FLOAT else min(size, 1))
        at, (read, write) = self.index(cell.type.length or 2, scope), ACCESS[kind]
        if part == FLOAT and self.chance(60):
            new = self.mix(code(FLOAT, read.format(self.pick(at, at, 0)), cell), new)
        return code(UNIT, write.format(at), cell, new.tagged(*features, f"{kind} write"))
