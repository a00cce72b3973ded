"""The generated C: names and strings, loops, counts, and who frees what."""

import os
import re
from collections import Counter

import pytest
from support import stage

from nablam.runtime.native import NotFirstOrder, c_lines, c_source, sprawl

NUMBERS = "let number k = int_of_string Sys.argv.(k)\n"


def body(source, name):
    return re.search(rf"^static .*\bnab_{name}\(.*\{{\n(.*\n)*?\}}", source, re.MULTILINE)[0]


def test_no_name_or_string_becomes_code(build):
    names = re.findall(r"\S+", "int run room goto exp' linux errno _Bool θ tag release shapes hoisted nab_main entry")
    texts = [r"\"); abort(); (\"", r"*/ abort(); /*", r"??/", r"\\", r"%s%n\n#include <none>", "\0 1", "é😀"]
    built = build(
        f"""{NUMBERS}
type int_array = NAN of int | Run of int_array | Int | ONE
let rec memcpy n = if n = 0 then Int else Run (memcpy (n - 1))
let rec main = function Run x -> 1 + main x | NAN n -> n | _ -> 0
let () =
  {" ".join(f"let {name} = number 1 + {i} in" for i, name in enumerate(names))}
  {" ".join(f"print ({name} * {name});" for name in names)}
  print (main (memcpy (number 1)));
  {"; ".join(f'print ("{text}" ^ Sys.argv.(2))' for text in texts)};
  print (Sys.argv.(2) < "é", Sys.argv.(2) > "", Sys.argv.(2) = "")"""
    )
    lines = built.agreed(3, "\udcff").output.split("\n")
    assert lines[: len(names) + 2] == [*[str((3 + i) ** 2) for i in range(len(names))], "3", '"); abort(); ("\udcff']


def test_the_names_are_the_user_s():
    source = c_source(
        stage(
            NUMBERS
            + "let rec halve θ n = if θ < float n then θ else halve (θ / 2.0) (n + 1)\n;; print (halve 1.0 (number 1))"
        )
    )
    assert "double theta, Int n" in body(source, "halve")


def test_a_line_knows_its_source():
    text = f"{NUMBERS}let x = float (number 1)\nlet y = cos x\nlet () = print (y * y)"
    lines = c_lines(stage(text))
    assert [[span.line for span in line.spans] for line in lines if "cos(" in line.text] == [[3]]


def test_a_variant_of_one_constructor_is_no_object(build):
    built = build(f"""{NUMBERS}
type point = Point of float * int array and box = Box of point and rose = Rose of int * rose list
let rec size (Rose (n, below)) = List.fold_left (fun total rose -> total + size rose) n below
let rec walk (Box (Point (x, a)) as box) = if x > 9.0 then box else walk (Box (Point (x * 2.0, Array.append a a)))
;; let boxes = Array.init 2 (fun i -> walk (Box (Point (float (number 1 + i), [|i|])))) in
print boxes; print (size (Rose (1, [Rose (number 1, [])])))""")
    assert built.agreed(3).output == "[|Box (Point (12.0, [|0; 0; 0; 0|])); Box (Point (16.0, [|1; 1; 1; 1|]))|]\n4\n"
    assert not re.search(r"NEW\(\d+, (Point|Box)", c_source(built.program))


def test_an_earlier_stage_is_refused():
    with pytest.raises(NotFirstOrder, match="derivative"):
        c_source(stage("print (grad sin 1.0)", "defun"))


def test_constants_are_stored_as_written(build):
    """gcc 12.2 has a fault here, on processors with AVX-512."""
    built = build(NUMBERS + "let a = [|1.0; 1.0; 0.0; 0.0|] ;; for i = 0 to number 1 do print a.(i) done")
    assert built.native(3).output.split() == ["1.0", "1.0", "0.0", "0.0"]


def test_pairs_are_summed_under_a_condition_as_written(build):
    """gcc 12.2 has faults here, on processors with AVX2."""
    text = """let a = Array.init (number 1) (fun i -> (float i + 0.5, 1.0)) ;; print a.(0) ;;
        let s = ref (0.0, 0.0) ;;
        for i = 0 to number 1 - 1 do if i <> 1 then s := (fst !s + fst a.(i), snd !s + snd a.(i)) done ;;
        print (fst !s); print (snd !s)"""
    assert build(NUMBERS + text).native(4).output.split()[2:] == ["6.5", "3.0"]


LOOPS = f"""{NUMBERS}
let first = number 2 and last = number 3 and k = number 4
let a = Array.init 6 (fun i -> i) and m = Array.init 3 (fun i -> Array.make (6 - i) i)
let () = match number 1 with
  | 0 -> for i = first to last do print a.(i + k) done
  | 1 -> for i = last downto first do print a.(k - i) done
  | 2 -> for i = first to last do print a.(i * k) done
  | 3 -> for i = first to last do print m.(k).(i) done
  | 4 -> for i = first to last do print m.(0).(i); m.(0) <- m.(k) done
  | 5 -> for i = first to last do print (if i = k then 0 else a.(i - 1)) done
  | 6 -> for i = first to last do print (if i < k then a.(i) else a.(i - k)) done
  | 7 -> for i = first to last do print (if i > k then a.(i - 2) else a.(i + 2)) done
  | 8 -> let j = ref k in for i = first to last do print a.(!j); incr j done
  | 9 -> for i = first to last do print a.(a.(0) + i); a.(0) <- k done
  | 10 -> let rec go i = if i <> last then (print a.(i + k); go (i + 1)) in go first
  | 11 -> let rec go i = if i > last then () else (print a.(i + k); go (i + 1)) in go first
  | 12 -> let rec go i = if i >= first then (print a.(i + k); go (i - 1)) in go last
  | 13 -> let rec go i = if i = first then () else (print a.(i - k); go (i - 1)) in go last
  | 14 -> let rec go i = let x = a.(i) in if i < last then (print x; go (i + 1)) in go first
  | 15 -> let rec go i v = if i < last then (print v.(i); go (i + 1) m.(k)) in go first a
  | 16 -> let rec go i j = if i < last then (print a.(j); go (i + 1) (j + k)) in go first 0
  | 17 -> Array.iter print (Array.init last (fun i -> if i = 0 then first else a.(i - k)))
  | _ -> for i = first to last do print i done"""


def test_a_hoisted_check_fails_at_the_same_turn(build):
    built, largest = build(LOOPS), 2**63 - 1
    assert c_source(built.program).count("HOIST(") >= 13
    ranges = [(0, 5), (0, 6), (-1, 3), (1, 6), (0, 2), (2, 1), (-1, 6)]
    cases = [(loop, *ends, k) for loop in range(18) for ends in ranges for k in (-1, 0, 1, 2, 5, -largest - 1)]
    failed = [bool(built.agreed(*case).error) for case in cases]
    assert 100 < sum(failed) < len(cases) - 100
    assert built.agreed(0, -largest - 1, largest, largest + 1 - 2**64).error
    assert built.agreed(18, largest - 1, largest, 0).output.split() == [str(largest - 1), str(largest)]


def test_an_inner_loop_counts_no_references_and_makes_no_cell():
    text = f"""{NUMBERS}
let rec trace m n = if n = 0 then 0.0 else begin
  let total = ref 0.0 in
  for i = 0 to n do for j = 0 to n do total := !total + m.(i).(j) done done;
  !total + trace m (n - 1) end
;; print (trace (Array.make_matrix 3 3 1.0) (number 1))"""
    trace = body(c_source(stage(text)), "trace")
    assert not re.search(r"retain|release|NEW|CHECK\(", trace)


ALIASES = f"""{NUMBERS}
type chain = End | Link of int array * chain
let fresh n = Array.make (number 1) n
let rec replace cell n = if n > 0 then (cell := fresh n; replace cell (n - 1))
let rec swap n a b = if n = 0 then (a, b) else swap (n - 1) b (if n mod 2 = 0 then a else fresh n)
let rec twice n a b = if n = 0 then a.(0) + b.(0) else if n = 9 then twice (n - 1) (fresh 1) b else twice (n - 1) a a
let rec ping n (pair : int array * string) = if n = 0 then pair else pong (n - 1) (snd pair ^ "i") (fst pair) [n]
and pong n text a seen = if n < 0 then ping 0 (a, text) else ping n (Array.append a (Array.of_list seen), text ^ "o")
let rec follow cell kept n = if n = 0 then kept.(0) else let old = !cell in cell := fresh n; follow cell old (n - 1)
let rec drain = function End -> 0 | Link (a, rest) -> a.(0) + drain rest
let () =
  let cell = ref (fresh 7) in
  let before = !cell in
  replace cell 2; print before.(0); print !cell.(0);
  let rows = Array.init 2 fresh in
  let row = rows.(1) in
  rows.(1) <- rows.(0); rows.(0) <- rows.(0); print (row.(0) + (fresh 5).(0));
  print (fst (swap 5 (fresh 10) (fresh 20))).(0);
  print (twice 9 (fresh 3) (fresh 4));
  print (snd (ping 2 (fresh 0, "")) ^ snd (pong (number 1 - 2) "" row []));
  print (follow cell !cell 3);
  let local = ref End in
  for i = 1 to 4 do let rest = !local in local := End; local := Link (fresh i, rest) done;
  while (match !local with Link (a, _) -> a.(0) > 3 | End -> false) do
    match !local with Link (_, rest) -> local := rest | End -> ()
  done;
  print (drain !local);
  let _unused = if number 1 > 0 then fresh 1 else row in
  print (Array.make 2 (row, Sys.argv.(1))).(1)"""


@pytest.mark.parametrize(("flags", "longest"), [("", 10_000), ("-DNO_POOLS", 10_000), ("-DNO_POOLS", 40)])
def test_a_borrowed_value_outlives_a_write_and_nothing_leaks(build, monkeypatch, flags, longest):
    monkeypatch.setattr(sprawl, "LONGEST", longest)
    monkeypatch.setenv("CC", f"{os.environ.get('CC', 'cc')} {flags}")
    built = build(ALIASES)
    assert built.agreed(1).output.split("\n")[:3] == ["7", "1", "6"]
    assert not flags or built.execution.left == 0


def test_stats_and_trap_nan_agree(build):
    text = f"""{NUMBERS}
let rec fall n x = if n = 0 then x else let r = [|ref x|].(n - n) in r := !r * 0.5; 1.0 + fall (n - 1) !r
;; print (sqrt (fall (number 1) (float (number 2))) + nan)"""
    built = build(text, {"trap_nan": True}, counts=Counter(), trap_nan=True)
    assert built.agreed(3, 1).output == "nan\n"
    assert built.agreed(3, -100).error.span.line == 4
    counts = []
    for run in (built.native, built.interpreted):
        built.machine.counts = Counter()
        run(5, 1)
        counts.append(built.machine.counts)
    assert counts[0] == counts[1] == {"float_ops": 12, "refs": 5, "peak_depth": 6}


def test_an_object_on_the_stack_keeps_a_field_that_the_same_call_takes_over(build):
    built = build(
        f"""{NUMBERS}
type box = Empty | Box of float array
let rec go a box n =
  if n > 0 then go (Array.make (number 1) (float n)) (if n > 9 then Box a else box) (n / 2)
  else match box with Box b -> a.(0) + b.(0) | Empty -> 0.0
let () = for n = 0 to 3 do let a = Array.make (number 1) 0.5 in print (go a (Box a) n) done;
  print (go [|1.0|] Empty (number 1))"""
    )
    assert "ON_STACK" in c_source(built.program)
    assert built.native(3).output.split() == ["1.0", "1.5", "1.5", "1.5", "0.0"]
