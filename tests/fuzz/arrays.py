"""Chains of loops over arrays of one length, in the shapes that are fused, vectorised or stripped of their checks."""

from tests.fuzz.terms import FLOAT, code
from tests.fuzz.values import Values

# Each step makes the array {new} or writes one. `$` is an item, which reads the arrays at the index i.
STEPS = (
    *["let {new} = [|for i < n -> $|] in"] * 4,
    "let {new} = Array.init n (fun i -> $) in",
    "let {new} = Array.make n 0.5 in for i = 0 to n - 1 do {new}.(i) <- $ done;",
    "let {new} = Array.make n 0.5 in for i = n - 1 downto 1 do {new}.(i - 1) <- $ done;",
    "let {new} = {a} in for i = 0 to n - 1 do {new}.(i) <- $ done;",
    "let {new} = Array.copy {a} in for i = 1 to n - 1 do {new}.(i) <- 0.5 * {new}.(i - 1) + $ done;",
    "let {new} = Array.make n 0.0 in for i = 0 to n - 1 do {new}.(i / 2) <- {new}.(i / 2) + $ done;",
    "let {new} = if n > 2 then {a} else [|for i < n -> $|] in",
    "let {new} = Array.map2 (fun u v -> let i = 0 in u * sin v + $) {a} {b} in",
    "let {new} = let m = [|for i < n -> [|for j < n -> {a}.(j) * $ / float n|]|] in matvec m {b} in",
    "let {new} = [|for j < n -> for i = 0 to n - 1 with s = 0.0 do s + {a}.(j) * $ / float n done|] in",
    "let {new} = Array.make n 0.0 in "
    "for i = 0 to n - 1 do for j = 0 to n - 1 do {new}.(j) <- {new}.(j) + {a}.(j) * $ / float n done done;",
    "let {new} = let s = sum [|for i < n -> $|] in [|for i < n -> {a}.(i) * cos s|] in",
    "let {new} = Array.map (fun u -> let i = 0 in u * $) {a} in",
    "let {new} = Array.mapi (fun i u -> if u > 0.0137 then u * $ else {b}.(i)) {a} in",
    "let {new} = Array.map (fun (u, v) -> u * cos v) [|for i < n -> ({a}.(i), $)|] in",
    "let {new} = {b} in if n > 1 then (let i = 0 in {a}.(1) <- $);",
    "let {new} = Array.make n 0.2 in for i = 0 to n - 1 do {new}.(i / 2) <- {a}.(i); {new}.(i) <- $ done;",
    "let {new} = Array.make n 0.2 in for i = 0 to n - 1 do {new}.(i) <- $; {a}.(n - 1 - i) <- {new}.(i) done;",
    "let {new} = Array.make n 0.2 in for i = 0 to n - 1 do if {a}.(i) > 0.0137 then {new}.(i) <- $ done;",
    "let {new} = Array.make n 0.2 in for i = 0 to n - 2 do {new}.(i) <- {new}.(i) + $ done;",
    "let {new} = [|for i < n -> let old = {a}.(i) in {a}.(i) <- $; old|] in",
    "let {new} = let r = ref 0.3 in [|for i < n -> r := 0.5 * !r + $; !r|] in",
    "let {new} = {b} in for _ = 1 to 2 do let t = [|for i < n -> $|] in Array.blit t 0 {new} 0 n done;",
    "let {new} = [|for j < n -> for i = 0 to n - 1 with s = 9.0 do min s ({a}.(j) * $ + 0.01 * float i) done|] in",
    "let {new} = [|for j < n -> logsumexp [|for i < n -> {a}.(j) * $|]|] in",
    "let {new} = [|for j < n -> let t = [|for i < n -> {a}.(j) * $|] in dot t t / float n|] in",
    # Rows that are ragged, that are one array, and that are written.
    "let {new} = Array.map sum [|for j < n -> [|for i < j -> {a}.(j) * $ / float n|]|] in",
    "let {new} = Array.map (fun row -> dot row {b} / float n) [|for i < n -> if $ > 0.0137 then {a} else {b}|] in",
    "let {new} = {a} in let m = Array.make n {a} in "
    "for j = 0 to n - 1 do for i = 0 to n - 1 do m.(j).(i) <- m.(j).(i) + sin $ / float n done done;",
    "let {new} = let m = Array.make_matrix n n 0.1 in "
    "for j = 0 to n - 1 do for i = 0 to n - 1 do m.(i).(j) <- m.(i).(j) + {a}.(j) * $ / float n done done; "
    "Array.map sum m in",
)
REDUCTIONS = (
    *["for i = 0 to n - 1 with s = 0.0 do s + $ done"] * 2,
    "for i = n - 1 downto 0 with s = 0.3 do 0.5 * s + $ done",
    "for i = 0 to n - 1 with s = -9.0 do max s ($ + 0.01 * float i) done",
    "let s = ref 0.0 in for i = 0 to n - 1 do if i <> 1 then s := !s + $ done; !s",
    "let rec go i s = if i >= n then s else go (i + 1) (s + $) in go 0 0.0",
    "let s, t = for i = 0 to n - 1 with (s, t) = (0.0, 0.1) do (s + $, t - {a}.(i)) done in s * cos t",
    "Array.fold_left min 0.3 [|for i < n -> $|]",
    "let rec go i = if i >= n then 0.3 else $ - 0.5 * go (i + 1) in go 0",
    "let rec go i = if i >= min n 4 then 0.3 else let u = sin $ in u * go (i + 1) - go (i + 2) in go 0",
    "sum [|for j < n -> sin (sum [|for i < n -> {a}.(j) * $|])|]",
    "sum [|for i < n -> $|]",
    "dot {a} [|for i < n -> $|]",
    "logsumexp (Array.append [|0.0|] [|for i < n -> $|])",
)
INNER = ("1 to n - 2", "1 to n - 2", "n - 2 downto 1")
INDICES = (*["i"] * 8, "n - 1 - i", "0", "i / 2", "(i + 1) mod n", "max 0 (i - 1)")


class Arrays(Values):
    def array_loops(self, type_, scope, size):
        """The length is known only at run time. Now and then an index is one too far."""
        length = self.pick(0, 1, 2, 3, 3, 4, 5, 5, 9, 11) if scope.depth < 2 else self.pick(1, 2, 3)
        scalars, arrays = [self.variable(FLOAT) for _ in range(2)], [self.name("a")]
        text = (
            f"let {scalars[0].text} = $ and {scalars[1].text} = $ in let n = Array.length Sys.argv - 1 + {length} in "
        )
        text += f"let {arrays[0]} = [|for i < n -> {scalars[0].text} * cos (float i)|] in "
        children = [self.term(FLOAT, scope, share) for share in self.split(size - 1, 2)]

        reckless = self.chance(4)  # Several loops then fail, each in another turn.

        def item():
            indices = ("i", "i", "i", "i + 1", "3 * i") if reckless else (*INDICES, *["i + 1"] * self.chance(15))
            reads = [code(FLOAT, f"{self.pick(*arrays, arrays[-1])}.({self.pick(*indices)})") for _ in range(2)]
            other = self.pick(reads[1], reads[1], *scalars)
            return self.pick(self.mix(reads[0], other), code(FLOAT, "$ * $", reads[0], other)).tagged("array loop")

        def near():
            return f"{self.pick(*arrays, arrays[-1])}.({self.pick('i - 1', 'i', 'i + 1')})"

        def stencil():
            """Stores and sums at neighbouring indices, in any order."""
            cells = [near() for _ in range(self.pick(1, 2, 2, 3))]
            terms = [self.pick(f"0.5 * {near()}", f"sin {near()} * {scalars[1].text}", "0.25") for _ in cells]
            stores = [f"{x} <- {self.pick(x, x, near())} + {term}" for x, term in zip(cells, terms, strict=True)]
            return f"for i = {self.pick(*INNER)} do {'; '.join(stores)} done; "

        for _ in range(self.pick(0, 1, 1, 2, 3)):
            if self.chance(15):
                text += stencil()
            children.append(code(FLOAT, "sin $", item()) if self.chance(40) else item())
            text += (
                self.pick(*STEPS).format(a=self.pick(*arrays), b=self.pick(*arrays), new=(new := self.name("a"))) + " "
            )
            arrays.append(new)
        totals = [
            code(FLOAT, self.pick(*REDUCTIONS).format(a=self.pick(*arrays)), item()) for _ in range(self.pick(1, 1, 2))
        ]
        if self.chance(15):
            term = f"{near()} * {near()} - {self.pick(near(), f'sin {near()}')}"
            totals[0] = code(FLOAT, f"for i = {self.pick(*INNER)} with s = $ do s + {term} done", totals[0])
        total, v = (
            code(FLOAT, text + "$", *children, self.mix(*totals) if totals[1:] else totals[0]),
            self.variable(FLOAT),
        )
        return total if type_ == FLOAT else code(type_, f"let {v.text} = $ in $", total, self.using(v, type_, scope, 0))
