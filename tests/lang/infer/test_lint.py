import pytest
from support import typed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("function [] -> 0 | [_] -> 1", "such as `_ :: _ :: _`"),
        ("function (Some 0, _) -> 0 | (None, _) | (_, true) -> 1", "such as `(Some 1, false)`"),
        ("function Some x when x -> 0 | None -> 1", "such as `Some _`"),
        ("let [|x|] = [|1|]", "such as `[||]`"),
        ("function [|_; Some _|] -> 0 | [||] | [|_|] -> 1", "such as `[|_; _; _|]`"),
        ("function 0.0 -> 0", "such as `1.0`"),
        ('function "" -> 0', 'such as `"*"`'),
        ("function false -> 0", "such as `true`"),
        ('Printf.printf "%d %d" 1; ()', "still needs an argument"),
        ("let a = [|1|] in a.(0) = 2; a", "this compares"),
        ("function _ -> 0 | 1 -> 1", "never reached"),
        ("function true -> 0 | false -> 1 | _ -> 2", "never reached"),
        ("grad (fun n -> float n) 3", "is an int, which holds no float"),
        ('jvp (fun _ -> 1.0) ["a"] ["a"]', "is a string list, which holds no float"),
        ("type t = A of int | B of t;; jacobian (fun _ -> 1.0) (A 1)", "is a t, which holds no float"),
        ("let slope f x = grad f x;; slope (fun () -> 1.0) ()", "is unit, which holds no float"),
    ],
)
def test_warned(text, message):
    (notice,) = typed(text).warnings()
    assert message in notice.message


@pytest.mark.parametrize(
    "text",
    [
        "function [] -> 0 | _ :: _ -> 1",
        "function x when x > 0 -> 0 | _ -> 1",
        "grad (fun (a, _) -> a * a) (3, 2)",
        "grad (fun (n, x) -> float n * x) (3, 2.0)",
        "let slope f x = grad f x",
        "max 1;; 1 = 2;; ignore (max 1); 1 = 2",
        "let slope n = grad (fun (_, x) -> x) (n, 1.0);; slope true",
        "type 'a box = Box of 'a;; type t = T of float box;; grad (fun (T (Box x)) -> x) (T (Box 1.0))",
        "let grad f x = f x;; grad float 3",
    ],
)
def test_not_warned(text):
    assert typed(text).warnings() == []
