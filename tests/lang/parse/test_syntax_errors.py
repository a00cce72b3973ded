import pytest
from support import failure

# The text, the line and column, a part of the message, and a part of the hint.
SLIPS = [
    ("let a = (1 + 2\nlet b = 3", (1, 9), "this `(` is never closed", "before `let` on line 2"),
    ("let a = (sin (1.0 + 2.0)", (1, 9), "this `(` is never closed", "before the end"),
    ('let a = [|1; (* ) *) ")"; 2)', (1, 9), "this `[|` is never closed", "`|]`"),
    ("for i = 1 to 3 do\n  print i;\nlet x = 2", (1, 16), "this `do` is never closed", "`done`"),
    ("type p = {x : int, y : int}", (1, 18), "expected `}`", "a record type is"),
    ("type p = {x = int}", (1, 13), "expected `:`", "a record type is"),
    ("{x = 1; y : 2}", (1, 11), "but found `:`", "a value `{ x = 1.0"),
    ("begin 1", (1, 1), "this `begin` is never closed", "`end`"),
    ("1 (* a (* b *)\n2", (1, 3), "this comment is never closed", ""),
    ("List.fold_left (*) 1", (1, 16), "this comment is never closed", "( * )"),
    ('let s = "abc', (1, 9), "this string is never closed", ""),
    ('let a = "x\nlet b = "y"', (2, 11), "this string is never closed", "test.nab:1:9"),
    ("let x = 1)", (1, 10), "this `)` closes nothing", ""),
    ("let f x =\n  let y = x + 1\n  y * 2\nlet g = 3", (2, 3), "this `let` has no `in`", "line 4"),
    ("let f x =\n  let y = let z = 1 in z\n  let w = 2 in w", (2, 3), "this `let` has no `in`", "line 3"),
    ("let () = print 1;\nlet x = 2\nlet y = 3", (2, 1), "this `let` has no `in`", "remove the `;`"),
    ("let x = 1\nlet y = 2 in print y", (2, 11), "found `in`", "`;;`"),
    ("let x = 1\nif x > 0 then print x", (2, 1), "found `if`", "`;;`"),
    ("fun x => x", (1, 7), "`=>`", "`->`"),
    ("print 'abc'", (1, 7), "`'abc'`", "double quotes"),
    ("print “abc”", (1, 7), "`“`", "double quotes"),
    ("sin .5", (1, 5), "`.5`", "0.5"),
    ("if a then 1 elif b then 2 else 3", (1, 13), "`elif`", "else if"),
    ("1 \u200b+ 2", (1, 3), "U+200B ZERO WIDTH SPACE", ""),
    ("1 \x1b", (1, 3), "U+001B", ""),
    ("let y = 1 + in 2", (1, 13), "expected an expression, but found `in`", ""),
    ("let y =\n\n", (1, 8), "expected an expression, but found the end", ""),
    ("if true 1 else 2", (1, 11), "`then`, but found `else`", ""),
    ("if a then b; c else d", (1, 16), "found `else`", "begin … end"),
    ("match 1 with 0 1", (1, 16), "expected `->`", ""),
    ("let f x y", (1, 10), "expected a parameter or `=`", ""),
    ("let to = 3", (1, 5), "expected a pattern", "`to` is a keyword"),
    ("type t = A of", (1, 14), "expected a type", ""),
    ("type t = A | 1", (1, 14), "expected a constructor", ""),
    ("#use model", (1, 6), "expected a string", ""),
    ("List.map fun x -> x", (1, 10), "expected an operator", "needs parentheses"),
]


@pytest.mark.parametrize(("text", "place", "message", "hint"), SLIPS)
def test_slip(text, place, message, hint):
    error = failure(text)
    assert (error.kind, error.span.line, error.span.column) == ("syntax", *place)
    assert message in error.message
    assert hint in error.hint if hint else not error.hint
