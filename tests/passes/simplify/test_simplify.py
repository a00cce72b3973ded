import pytest
from support import dump, failure, output, stage

from nablam.lang import core as c

# Values that no pass can know. `n` is 1 and `x` is -0.0.
UNKNOWN = "let n = Array.length Sys.argv let x = -(float (n - 1))\n"


def count(text, primitive):
    bindings = c.walk(*stage(UNKNOWN + text, "simplify").bodies)
    return sum(binding.operator == c.Prim(primitive) for binding in bindings)


def test_constants_fold_through_calls_tuples_and_matches():
    text = "let f (a, b) = match Some a with Some v -> v * b | None -> 0 let () = print (f (6, 7))"
    (binding,) = c.walk(*stage(text, "simplify").bodies)
    assert binding.arguments[0].value == "42"


def test_a_closure_costs_nothing_where_only_one_lambda_reaches_the_call():
    program = stage(UNKNOWN + "let twice f v = f (f v) let () = print (twice (fun v -> v * x) 2.0)", "simplify")
    assert not program.functions
    assert not any(isinstance(b.operator, c.Construct | c.Match | c.MakeTuple) for b in c.walk(program.main))


def test_equal_pure_operations_are_shared_and_unused_ones_go():
    text = "let unused = cos x let () = print (sin x + sin x)"
    assert (count(text, "sin"), count(text, "cos")) == (1, 0)


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        # No effect is shared, doubled, lost or moved.
        ("let a = ref n and b = ref n in a := 5; !b", "1"),
        ("let a = [|n|] and b = [|n|] in a.(0) <- 5; b.(0)", "1"),
        ("let r = ref n in let before = !r in r := 5; (before, !r)", "(1, 5)"),
        ("let a = [|n|] in let before = a.(0) in a.(0) <- 5; (before, a.(0))", "(1, 5)"),
        ('let double v = v + v in double (print_string "a"; n)', "a2"),
        ('let second _ v = v in second (print_string "a") (print_string "a"; n)', "aa1"),
        # What one branch computed is not there in the other.
        ("(if n = 0 then cos x else 2.0) + cos x", "3.0"),
        # Laws of the reals that floats break.
        ("x + 0.0", "0.0"),
        ("(1.0 / x) * 0.0", "nan"),
        ("let big = 1.0 / x in (big - big, big / big)", "(nan, nan)"),
        ("let v = sqrt (x - 1.0) in v = v", "false"),
        ("(float n + 1e16) - 1e16", "0.0"),
        ("(float n * 0.0, float n * -0.0)", "(0.0, -0.0)"),
        ("9223372036854775807 + 1", "-9223372036854775808"),
    ],
)
def test_a_rewrite_that_would_change_the_output_does_not_fire(expression, printed):
    assert output(f"{UNKNOWN}let () = print ({expression})", "simplify") == printed


@pytest.mark.parametrize("unused", ["1 / 0", "n mod (n - 1)", "[|1|].(n)", "Array.make (-n) 0", "truncate nan"])
def test_an_error_stays_though_its_value_is_unused(unused):
    error = failure(f"{UNKNOWN}let f _ = ()\nlet () = f ({unused})", "simplify")
    assert (error.kind, error.span.line) == ("runtime", 3)


def test_an_error_in_a_branch_not_taken_is_not_raised_by_folding():
    assert output(UNKNOWN + "let () = print (if n = 0 then 1 / 0 else 2)", "simplify") == "2"


def test_endless_recursion_stays_though_its_value_is_unused():
    error = failure("let rec f n = 1 + f (n + 1) let _ = f 0", "simplify", max_depth=100)
    assert "recursion" in error.message


def final(text):
    return dump(UNKNOWN + text)


VECTORS = "let a = Array.make n x\nlet b = Array.make (String.length Sys.argv.(0) - 7) 2.0\n"


def test_a_size_check_is_one_line_and_is_made_once():
    text = final(
        VECTORS + "let f a b = dot a b + dot b a let () = List.iter (fun (a, b) -> print (f a b)) [(a, b); (b, b)]"
    )
    (check,) = [line for line in text.splitlines() if "failwith" in line]
    assert "<>" in check and "^" not in check


@pytest.mark.parametrize(
    "loop",
    [
        "for i = 0 to Array.length a do ignore a.(i) done",
        "for i = -1 to Array.length a - 1 do ignore a.(i) done",
        "for i = Array.length a downto 0 do ignore a.(i) done",
        "for i = 0 to Array.length a - 1 do ignore a.(i + 1) done",
        "ignore [|for i < Array.length a -> (Array.make (n - 1) 0).(i)|]",
        "ignore [|for i < 3 -> [|1; 2|].(i)|]",
        "ignore [|1; 2|].(2)",
        "ignore [|1; 2|].(-1)",
        "let c = Array.make (n - 1) 0.0 in (if n = 0 then ignore (dot a c)); Array.iteri (fun i _ -> ignore c.(i)) a",
    ],
)
def test_an_index_that_may_be_out_of_bounds_keeps_its_check(loop):
    assert "out of bounds" in failure(f"{UNKNOWN}{VECTORS}let () = {loop}").message


def test_a_loop_whose_value_is_unused_goes():
    assert "for" not in final(VECTORS + "let _ = sum b let _ = Array.map sin a")


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        ("let a = [|n|] in let s = ref a.(0) in for _ = 1 to 2 do s := !s + a.(0); a.(0) <- 5 done; !s", "7"),
        ("let a = [|n|] in let b = if n = 1 then a else [|0|] in let v = a.(0) in b.(0) <- 5; (v, a.(0))", "(1, 5)"),
        ("let a = [|n|] in let v = a.(0) in if n = 1 then a.(0) <- 5; (v, a.(0))", "(1, 5)"),
        ('let v = sqrt (x - 1.0) in try (if v >= 0.0 then 1 else failwith "no") with Failure _ -> 2', "2"),
    ],
)
def test_what_is_known_ends_where_it_may_have_changed(expression, printed):
    assert output(f"{UNKNOWN}let () = print ({expression})") == printed


def test_a_guard_on_a_nan_still_fails():
    assert failure(UNKNOWN + 'let () = print (if sqrt (x - 1.0) >= 0.0 then 1 else failwith "no")').message == "no"


def test_a_match_whose_arms_agree_goes():
    assert "match" not in final("let () = print (match (if n = 1 then Some x else None) with Some _ -> n | None -> n)")


def test_a_tangent_is_called_after_its_value():
    text = final("let f v = let s = sum v in exp s / s let () = print (jvp f (Array.make n x) (Array.make n 1.0))")
    assert "let (s, d_s) =" in text and "(total, d_total)" in text


def test_an_unboxed_closure_is_called_after_its_capture():
    text = final("let f rate = List.fold_left (fun t v -> t + rate * v) 0.0 let () = print (f x [x; x])")
    assert "(rate : float)" in text and "(f : float)" not in text


def test_texts_that_stand_side_by_side_are_joined():
    assert '"ab" ^ ' in final('let f b = "a" ^ b ^ string_of_int n let () = print_string (f "b")')
    assert output(UNKNOWN + 'let () = print_string ("a" ^ "b" ^ string_of_int n ^ "c")') == "ab1c"


def test_equal_copies_merge_unless_they_fail_at_different_places():
    lists = "let xs = [n; n]" + "".join(f"\nlet () = print (List.length xs + List.nth xs {k})" for k in (1, 2))
    assert len(stage(UNKNOWN + lists).functions) <= len(stage(UNKNOWN + lists.rpartition("\n")[0]).functions) + 1
    assert failure(UNKNOWN + lists).span.line == 4


def test_closures_that_do_one_thing_are_one_constructor_without_what_they_do_not_read():
    text = "let () = List.iter (fun f -> print (f 1)) [(fun v -> v + n); (fun v -> ignore x; v + n); (fun v -> v)]"
    (variant,) = [v for name, v in stage(UNKNOWN + text).variants.items() if name not in ("list", "option")]
    assert [len(constructor.fields) for constructor in variant.constructors] == [1, 0]
    assert output(UNKNOWN + text) == "2\n2\n1"


def test_dropping_a_result_keeps_a_tail_call():
    text = """
    let rec even k = if k = 0 then (print 0; true) else odd (k - n)
    and odd k = if k = 0 then (print 1; false) else even (k - n)
    let _ = odd 500 let () = print (even 500)"""
    assert output(UNKNOWN + text, max_depth=50) == "1\n0\ntrue"


def test_inlined_code_keeps_the_calls_that_led_to_it():
    error = failure(UNKNOWN + "let inner k = 1 / k\nlet outer k = 1 + inner k\nlet () = print (outer (n - 1))")
    assert [span.line for span in (error.span, *error.span.calls)] == [2, 3, 4]


def test_a_record_reaches_the_last_stage():
    text = "type p = {w : float; b : float} let rec f k p = if k = 0 then [p] else p :: f (k - 1) {p with w = p.b}\n"
    assert "type p = {w : float; b : float}" in final(text + "let () = print (f n {w = x; b = 1.0})")


def test_recursion_on_a_part_ends_and_so_goes_if_unused():
    lists = "let xs = List.init n (fun k -> k)\n"
    assert "count" not in final(lists + "let rec count = function [] -> 0 | _ :: r -> 1 + count r let _ = count xs")
    endless = "let rec count ys = match ys with [] -> 0 | _ :: _ -> 1 + count ys let _ = count xs"
    assert "recursion" in failure(UNKNOWN + lists + endless, max_depth=100).message
    loud = "let rec count = function [] -> 0 | k :: r -> 1 + count r + (print k; 0) let _ = count (5 :: xs)"
    assert output(UNKNOWN + lists + loud) == "0\n5"
