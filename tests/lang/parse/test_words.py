"""Words whose reading depends on what the program defines, and the parts of OCaml that stay out."""

import pytest
from support import failure, output, typed


def test_signs_that_touch_are_one_operator_only_if_that_is_defined():
    assert (
        output("let r=ref 3 let x=-2 ;; r:=!r*-x; print(x<=-2, !r+-1, 2.0**-1.0, (fun y->-y) 1)")
        == "(true, 5, 0.5, -1)"
    )
    assert output("let ( *- ) a b = a - b ;; print (5*-2)") == "3"


def test_a_soft_keyword_that_a_used_file_binds_is_a_name(tmp_path):
    (tmp_path / "old.nab").write_text("let open = 1 let p.x = 2 let land a = a + 1")
    text = f'#use "{tmp_path / "old.nab"}" type t = {{y : int}} ;; print {{y = open + p.x + (fun f x -> f x) land 3}}'
    assert output(text) == "{y = 7}"


def test_a_keyword_that_nothing_binds_keeps_its_syntax_error():
    error = failure("let x = try print 1")
    assert error.kind == "syntax"
    assert "`with`" in error.message


LEFT_OUT = {
    "functors": [
        "module M = Map.Make (String)",
        "module F (X : S) = struct end",
        "module F = functor (X : S) -> struct end",
        "module S = Set.Make(struct type t = int let compare = compare end)",
    ],
    "signatures": ["module type S = sig val x : int end", "module M : sig end = struct end", "val x : int"],
    "labelled arguments": ["let f ~x = x", "List.map ~f:succ []", "let f ?(x = 1) () = x"],
    "objects": ["let o = object method x = 1 end", "class a = object\n  val x = 1\nend", "let f o = o#x", "new point"],
    "polymorphic variants": ["let x = `A 1", "type t = [ `A | `B ]", "let f (x : [< `A ]) = 1"],
    "`lazy`": ["let x = lazy (1 + 2)", "let f x = Lazy.force x", "type t = int Lazy.t", "let f = function lazy x -> x"],
}


@pytest.mark.parametrize(("what", "text"), [(what, text) for what, texts in LEFT_OUT.items() for text in texts])
def test_what_stays_out_is_named(what, text):
    error = failure(text)
    assert error.message == f"Nablam has no {what}"
    assert error.hint


@pytest.mark.parametrize(
    ("text", "count"),
    [("-. x ** 2.0", 1), ("-2.0 ** x", 1), ("-. (x ** 2.0)", 0), ("(-. x) ** 2.0", 0), ("-x ** 2.0", 0)],
)
def test_a_negated_power_that_ocaml_reads_otherwise_gets_a_warning(text, count):
    assert len(typed(f"let f x = {text}").warnings()) == count


TOO_MUCH = {
    "1,000 fields": "type r = {" + "".join(f"f{i} : int;" for i in range(1001)) + "}",
    "1,000 exceptions": "exception E " * 1001,
    "1,000 conversions": f'Printf.sprintf "{"%d" * 1001}"',
    "at most 10,000": 'Printf.sprintf "%999999999999d"',
    "2,000 deep": "module M = struct " * 2001,
}


@pytest.mark.parametrize("limit", TOO_MUCH)
def test_a_limit_is_named(limit):
    assert limit in failure(TOO_MUCH[limit]).message


def test_a_dotted_name_may_end_in_upper_case():
    text = "let Physics.G = 9.5 let rec Mat.T n = if n > 0 then Mat.T (n - 1) else Physics.G ;; print (Mat.T 2)"
    assert output(text) == "9.5"
