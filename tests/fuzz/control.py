"""The forms that leave the code that they are in: exceptions and continuations."""

from attrs import evolve

from tests.fuzz.terms import FLOAT, UNIT, Type, code
from tests.fuzz.values import FUNCTION, VECTOR, Values

# For each exception: its pattern, the type of what that binds, and the ways to raise it from a term of that type.
EXCEPTIONS = {
    "Out": ("Out {}", FLOAT, ("raise (Out $)", "List.hd (List.map raise [Out $])")),
    "Rich": ("Rich (_, {})", VECTOR, ("raise (Rich (1, $))",)),
    "Retry": ("Retry {}", FUNCTION, ("raise (Retry $)",)),
    "Exit": ("Exit", None, ("raise Exit",)),
    "Failure": ("Failure _", None, ('failwith "no"', "List.hd []")),
    "Not_found": ("Not_found", None, ("List.assoc 1 []",)),
    "Invalid_argument": ("Invalid_argument _", None, ("[||].(Array.length Sys.argv)",)),
    "Division_by_zero": ("Division_by_zero", None, ("[||].(1 / (Array.length Sys.argv - 1))",)),
}


class Control(Values):
    def __init__(self, random):
        super().__init__(random)
        self.exceptions = [self.pick("Out", "Out", *EXCEPTIONS) for _ in range(2)]

    def handler(self, type_, scope, size):
        """Its body raises mostly what it catches. A case may have a guard, or raise again."""
        if scope.quiet:  # What gets past it would leave a custom rule.
            return self.term(type_, scope, size)
        (first, second), names = self.split(size, 2), self.exceptions[: self.pick(1, 2)][:: self.pick(1, -1)]
        inside, cases, arms = evolve(scope, handled=(*scope.handled, *names)), [], []
        for name in dict.fromkeys(names):
            pattern, carried, _ = EXCEPTIONS[name]
            v = self.variable(carried or FLOAT, "e")
            guard = [self.condition(scope)] * self.chance(15)
            cases.append(f"{pattern.format(v.text)}{' when $' * len(guard)} -> $")
            arm = self.using(v, type_, scope, second) if carried else self.term(type_, scope, second)
            arms += [*guard, arm.tagged("handler")]
        if self.chance(20):
            cases.append(self.pick("e -> $; raise e", "_ -> $; raise Exit"))
            arms.append(self.leaf(UNIT, scope, 0))
        if self.chance(60):
            return code(type_, f"try $ with {' | '.join(cases)}", self.raising(type_, inside, first), *arms)
        v = self.variable(self.type(depth=1))
        text = f"match $ with {v.text} -> $ | {' | '.join(f'exception {case}' for case in cases)}"
        return code(type_, text, self.raising(v.type, inside, first), self.using(v, type_, scope, 0), *arms)

    def raising(self, type_, scope, size):
        return self.throw(type_, scope, size) if self.chance(40) else self.term(type_, scope, size + 1)

    def throw(self, type_, scope, size):
        _, carried, ways = EXCEPTIONS[self.pick(*scope.handled * 5, *self.exceptions)]
        plain = scope.only(lambda each: not each.stores_closure)
        payload = [self.term(carried, plain, 0).tagged("exception")] if carried else []
        text = f"if $ then {self.pick(*ways)} else $"
        return code(type_, text, self.condition(scope), *payload, self.term(type_, scope, size))

    def answer(self, type_, scope, size):
        inside, v = evolve(scope, answer=type_), self.variable(self.type(depth=1))
        text = f"reset (fun () -> let {v.text} = $ in ($ : {type_}))"
        return code(type_, text, self.shift(v.type, inside, 0), self.using(v, type_, inside, size))

    def shift_for_answer(self, type_, scope, size, answer):
        """It resumes up to twice, and makes its own answer of those that it gets."""
        k, got = self.name("k"), [self.variable(answer, "r") for _ in range(self.pick(0, 1, 1, 2, 2))]
        values = [self.term(type_, scope, share).tagged("continuation") for share in self.split(size, 2)[: len(got)]]
        own = self.term(answer, scope.bind(*got), 0)
        if got:
            own = self.pick(got[0], self.mix(got[0], got[-1]) if answer == FLOAT else own)
        lets = "".join(f"let {each.text} = {k} $ in " for each in got)
        return code(type_, f"shift (fun {k} -> {lets}($ : {answer}))", *values, own.tagged("answer"))

    def reset(self, type_, scope, size):
        out, inside = self.variable(Type("ref", (FLOAT,)), "out"), evolve(scope, answer=UNIT)
        v, saved = self.variable(FLOAT), self.name("saved")
        rest, after = self.using(v, FLOAT, inside, size), self.using(out, type_, scope, 0)
        text = f"reset (fun () -> let {v.text} = $ in let y = $ in {out.text} := 0.5 * !{out.text} + y); "
        if self.chance(70):
            first = self.shift(FLOAT, evolve(inside, variables=((out, scope.depth), *scope.variables)), 0)
            return code(type_, f"let {out.text} = ref 0.0 in {text}$", first, rest, after)
        text = f"let {out.text} = ref 0.0 and {saved} = ref (fun (_ : float) -> ()) in {text}!{saved} $; !{saved} $; $"
        arguments = [self.term(FLOAT, scope, 0).tagged("continuation") for _ in range(2)]
        return code(type_, text, code(FLOAT, f"shift (fun k -> {saved} := k)"), rest, *arguments, after)

    def shift(self, type_, scope, size):
        k, inside = self.name("k"), evolve(scope, answer=None)
        if scope.answer != UNIT:
            return self.shift_for_answer(type_, inside, size, scope.answer)
        text = self.pick(f"{k} $", f"{k} $", f"{k} $; {k} $", f"{k} $; {k} $", f"if $ then {k} $")
        values = [self.term(type_, inside, share).tagged("continuation") for share in self.split(size, text.count(k))]
        text = f"shift (fun {k} -> $; {text}; $)"
        before, after = [self.leaf(UNIT, inside, 0) if self.chance(30) else code(UNIT, "()") for _ in range(2)]
        return code(type_, text, before, *[self.condition(inside)] * ("then" in text), *values, after)
