import pytest
from support import failure

PRELUDE = "let scale a x = a *. x\nlet add a b = a + b\nlet first a b = a\nlet n = truncate 2.0\nlet v = [|1.0|];;\n"

# The text, what is marked in it, a part of the message, and a part of the hint.
SLIPS = [
    ("scale 2.0 n", "n", "`scale` takes a float, but this is an int", "convert it with `float`"),
    ("2.0 * n", "n", "the left side of `*` is a float, but this is an int", "convert it with `float`"),
    ("n * 2.0", "2.0", "the left side of `*` is an int", "convert the left side with `float`"),
    ("v.(1.0)", "1.0", "indexing takes an int", "`truncate`"),
    ("(n : float)", "n", "the annotation asks for a float", "`float`"),
    ('if true then 1.0 else "a"', '"a"', "the branch before gives a float, but this is a string", ""),
    ("if true then 1.0", "1.0", "an `if` without `else` gives unit", ""),
    ("Array.lenght v", "Array.lenght", "is not defined", "did you mean `Array.length`?"),
    ("lenght v", "lenght", "is not defined", "`Array.length` or `List.length`"),
    ("Aray.make", "Aray.make", "is not defined", "`Array.make`"),
    ("fun weight -> wieght", "wieght", "is not defined", "`weight`"),
    ("quux", "quux", "is not defined", ""),
    ("Noone", "Noone", "there is no constructor", "`None`"),
    ("True", "True", "there is no constructor", "`true`"),
    ("(1.0 : flaot)", "(1.0 : flaot)", "there is no type `flaot`", "`float`"),
    ("let fact k = if k = 0 then 1 else k * fact (k - 1)", "fact", "is not defined", "`let rec fact`"),
    ("let f () = let go k = go k in go", "go", "is not defined", "`let rec go`"),
    ("let count = count + 1", "count", "is not defined", ""),
    ("let f x = later x\nlet later x = x", "later", "is not defined", "defined later, at test.nab:7:5"),
    ("add(1, 2)", "(1, 2)", "`add` takes a number, but this is a tuple of 2", "write `add x y`"),
    ("first(1.0, 2) +. 1.0", "first(1.0, 2)", "but this is a function", "write `first x y`"),
    ("sin (1.0, 2.0)", "(1.0, 2.0)", "`sin` takes a float", ""),
    ("sin -1.0", "sin", "`-` takes a number", "`f (-1.0)`"),
    ("scale 2.0 -1.0", "scale 2.0", "`-` takes a number", "`f (-1.0)`"),
    ("scale 2.0 - 1.0", "scale 2.0", "`-` takes a number", "it still needs an argument"),
    ("sin cos 1.0", "cos", "`sin` takes a float", "`sin (g x)`"),
    ("sin 1.0 2.0", "sin 1.0 2.0", "`sin` takes 1 argument, but is given 2", "parentheses"),
    ("let x = 1\nprint x", "1", "not a function", "line 7 is read as more arguments: it may need `;;`"),
    ("let f x = x\nprint (f 1)", "f", "is not defined", "it may need `;;`"),
    ("let () =\n  print 1\n  print 2", "print 1\n  print 2", "is given 3", "it may need `;`"),
    ("let y = scale 1.0\n  n", "n", "takes a float", "convert it"),
    ("grad (fun x -> [|x|]) 1.0", "[|x|]", "the function that `grad` takes must return a float", "`jacobian`"),
    ("hessian scale 1.0", "scale", "`hessian` takes a function `float -> float`", "`jacobian`"),
    ("grad (fun x -> x *. n) 1.0", "n", "takes a float", "convert it"),
    ("sum_over 3 (fun _ -> v)", "v", "must return a float", ""),
    ("grad (fun _ -> 1.0) (2.0, ref 1.0)", "ref 1.0", "may hold data and functions", "the floats in it"),
    ("print sin", "sin", "`print` takes data", "no function"),
    ("v[0]", "v", "not a function", "`a.(i)`"),
    ("v.(0) := 2.0", "v.(0)", "`:=` takes a ref", "`a.(i) <- v`"),
    ("type r = {mutable x : int};; {x = 1}.x := 2", "{x = 1}.x", "`:=` takes a ref", "`r.x <- v`"),
    ("type r = {x : int; y : int};; {x = 1, y = 2}", "{x = 1, y = 2}", "lacks the field `y`", "separated by `;`"),
    ("hvp (fun m -> m 1.0) sin sin", "m", "`m` must be data here", "`flatten`"),
    ("open Format", "open Format", "no module `Format`", "`Printf`"),
    ('Scanf.scanf "%d" succ', "Scanf.scanf", "not defined", "`read_line ()`"),
    ("n := 2", "n", "`:=` takes a ref", "only a ref can change"),
    ("let r = ref 1.0 in sin r", "r", "this is a float ref", "`!`"),
    ("let r = ref 1.0 in r = 2.0", "r", "`=` takes data", "`r := v`"),
    ("sum [|1.0, 2.0|]", "1.0, 2.0", "each item must be a float", "separated by `;`"),
    ("sum [1.0]", "[1.0]", "takes a float array, but this is a list", "`Array.of_list`"),
    ("2.0 ^ 3.0", "2.0", "`^` takes a string", "`x ** y`"),
    ('"a" + "b"', '"a"', "`+` takes a number", "`^`"),
    ("type p = {x : int; y : int} let a = {x = 1}", "{x = 1}", "lacks the field `y`", "with"),
    ("type p = {x : int} let a = {x = 1; x = 2}", "{x = 1; x = 2}", "`x` is given twice", ""),
    ("type p = {size : int} let f (a : p) = a.sise", "a.sise", "the record `p` has no field `sise`", "`size`"),
    ("type p = {x : int} let f a = a.x <- 1", "a.x <- 1", "`x` is not mutable", "`mutable x"),
    ("type p = {x : int} let a = v.x", "v", "`.x` is a field of a p, but this is a float array", ""),
    ("module M = struct type p = {x : int} end let f a = a.x", "a.x", "no record has a field `x`", "`M.x`"),
    ("module M = struct let a = 1 end let b = a", "a", "`a` is not defined", "`M.a`"),
    ("module M = struct open List end let b = M.rev", "M.rev", "is not defined", "`List.rev`"),
    ("open Lisst", "open Lisst", "there is no module", "`List`"),
    ('Printf.printf "%d" 1.5', "1.5", "`Printf.printf` takes an int", "`truncate`"),
    ('Printf.printf "%y"', '"%y"', "no conversion `%y`", "`%%`"),
    ('let s = "a" ;; Printf.printf s', "s", "takes a format", "a literal"),
    ("try 1.0 with Exit -> n", "n", "the `try` gives a float", "`float`"),
    ("print_string 'a'", "'a'", "takes a string, but this is a char", "double quotes"),
    ("sin == cos", "==", "looks into a function", "leave it out"),
    ("7 % 2", "%", "is not defined", "mod"),
    ("1 // n", "//", "is not defined", "(* … *)"),
    ("n += 1", "+=", "is not defined", ":="),
    ("fun x -> x :: x", "x", "cannot contain itself", "`::`"),
]


@pytest.mark.parametrize(("text", "marked", "message", "hint"), SLIPS)
def test_slip(text, marked, message, hint):
    error = failure(PRELUDE + text)
    assert (error.kind, (PRELUDE + text)[error.span.start : error.span.end]) == ("type", marked)
    assert message in error.message
    assert hint in error.hint if hint else not error.hint


def test_a_repeated_type_parameter_is_refused_even_where_no_field_uses_it():
    assert failure("type ('a, 'a) t = A | B").message == "the parameter `'a` is declared twice"
