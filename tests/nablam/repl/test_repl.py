"""The REPL with piped input. `test_prompt.py` has it in a terminal."""

import os
import sys

import pytest
from support import ROOT, nablam, output

from nablam.lang import manual
from nablam.lang.library import Library
from nablam.repl import repl
from nablam.runtime.machine import Machine


@pytest.fixture
def talk(tmp_path, monkeypatch, capsys):
    """The lines of standard output, and all of standard error, for an input."""
    monkeypatch.chdir(tmp_path)

    def talk(text):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        with open("input", encoding="utf-8") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            repl(Machine())
        printed = capsys.readouterr()
        return printed.out.splitlines(), printed.err

    return talk


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)


def test_a_pipe_gets_results_alone_and_goes_on_after_an_error():
    done = nablam(stdin='let x = 2\nx + "a"\nx * 21\n')
    assert (done.returncode, done.stdout) == (0, "x : int = 2\nit : int = 42\n")
    assert "<repl>:1:5: type error" in done.stderr


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("1 + 2\nit * 2", ["it : int = 3", "it : int = 6"]),
        ("let (a, b) = (1.5, [Some (-1)])", ["a : float = 1.5", "b : int option list = [Some (-1)]"]),
        ("let id x = x\n(id 1, id true)", ["id : 'a -> 'a = <fun>", "it : int * bool = (1, true)"]),
        ('print_string "a"\n1', ["a", "it : int = 1"]),
        ("type t = A | B of t\nB A", ["type t = A | B of t", "it : t = B A"]),
        ("let x = 1\nlet f () = x\nlet x = 2.0\nf ()", [..., "it : int = 1"]),
        ("let r = ref 1\nlet bump () = incr r\nbump ()\nbump ()\n!r", [..., "it : int = 3"]),
        ("let r = ref []\nr := [2.0]\nr", ["r : '_a list ref = ref []", "it : float list ref = ref [2.0]"]),
        ("let f = let a = exp 0.0 in fun x -> (a + 1.0) * x * x\ngrad f 3.0", [..., "it : float = 12.0"]),
        ("let r = ref 0.0\ngrad (fun x -> r := x; x) 3.0\n!r", [..., "it : float = 3.0"]),
        ("type t = A\nlet a = A\ntype t = B\n(a, B)", [..., "it : t_1 * t = (A, B)"]),
        ("Array.make 1000 0", [f"it : int array = [|{'0; ' * 99}… 901 more|]"]),
        ('iterate 10 (fun s -> s ^ s) "a"', [f'it : string = "{"a" * 400}"… 624 more']),
        (":quit\n1", []),
    ],
)
def test_answers(talk, text, answers):
    printed, errors = talk(text)
    assert errors == ""
    assert printed[-1:] == answers[-1:] if ... in answers else printed == answers


def test_a_cyclic_value_is_cut_short(talk):
    printed, _ = talk("type t = End | Next of t ref\nlet r = ref End\nr := Next r\nr")
    assert printed[-1].startswith("it : t ref = ref (Next (ref (Next")
    assert "…" in printed[-1]


def test_a_continuation_is_resumed_in_later_entries(talk):
    printed, errors = talk(
        "let saved = ref (fun (_ : int) -> ())\n"
        "let pause () = shift (fun k -> saved := k)\n"
        "reset (fun () -> let a = pause () in print a; let b = pause () in print (a * b))\n"
        "let first = !saved\n"
        "first 6\n!saved 7\n!saved 8\nfirst 2\n!saved 5\n"
    )
    assert (printed[3:], errors) == (["6", "42", "48", "2", "10"], "")


def test_an_error_under_a_reset_leaves_no_reset_behind(talk):
    printed, errors = talk('reset (fun () -> failwith "stop")\nshift (fun k -> k 1) + 1\n2')
    assert printed == ["it : int = 2"]
    assert "stop" in errors
    assert "has no `reset`" in errors


@pytest.mark.parametrize("failure", ["1 / 0", "1 + true", "1 +)", "let rec f n = 1 + f n in f 0"])
def test_a_failed_entry_defines_nothing(talk, failure):
    printed, errors = talk(f":set max-depth 100\nlet a = 1\ntype t = T let a = 2 let b = 3 let c = {failure}\n:browse")
    assert printed == ["a : int = 1", "a : int"]
    assert "error" in errors


def test_only_an_entry_that_runs_decides_a_weak_type(talk):
    printed, errors = talk('let r = ref []\nr := [1.0]; 1 + ""\n:type r := [true]\nr := ["a"]; 1 / 0\nr := [1.0]\nr')
    assert printed[-1] == 'it : string list ref = ref ["a"]'
    assert errors.count("type error") == 2


def test_warnings_come_also_when_the_entry_fails(talk):
    _, errors = talk("match 1 with 0 -> 0")
    assert errors.index("warning") < errors.index("runtime error")


def test_a_pipe_may_come_from_windows(talk):
    assert talk(b'\xef\xbb\xbflet s =\r\n  "a\r\nb"\r\n:t s\r\n') == (['s : string = "a\\nb"', "s : string"], "")


def test_bytes_that_are_not_utf_8_cost_one_entry():
    done = os.popen(f"printf '\"\\351\"\\n1\\n' | '{sys.executable}' -m nablam 2>&1").read()
    assert "<repl>:1:2: syntax error: this is not UTF-8" in done
    assert done.endswith("it : int = 1\n")


def test_type_runs_nothing(talk):
    printed, _ = talk(":t print 1\n:ty grad\n:type (+);;")
    assert printed == ["print 1 : unit", "grad : ('a -> float) -> 'a -> 'a", "(+) : 'num -> 'num -> 'num"]


def test_doc_gives_the_type_and_the_line_of_the_manual(talk):
    lines, complaints = talk(":doc sin\n:doc @\nlet sin = 1;;\n:doc sin\n:doc\n")
    assert lines[:2] == ["sin : float -> float", "  sin x: in radians (library.md)"]
    assert lines[2].startswith("( @ ) : ") and "List.append" in lines[3]
    assert lines[-1] == "  your own definition" and "takes one name" in complaints


def test_load_and_reload(talk):
    write("a model.nab", "type t = A of int\nlet v = A 1\n;; print 5; 7")
    printed, errors = talk(':load a model.nab\n:reload\n:l "a model.nab"\n:browse')
    assert (printed, errors) == (["5", "type t = A of int", "v : t = A 1"] * 3 + ["type t = A of int", "v : t"], "")


def test_a_failed_load_changes_nothing_and_can_be_tried_again(talk):
    write("bad.nab", "let x = 2\nlet y = 1 / 0\n")
    printed, errors = talk("let x = 1\n:load bad.nab\n:r\nx")
    assert printed == ["x : int = 1", "it : int = 1"]
    assert errors.count("bad.nab:2:9: runtime error") == 2


def test_browse_finds_library_names(talk):
    assert "Random.init : int -> unit" in talk(":browse Rand")[0]


def test_a_dump_is_a_program_of_what_the_expression_reaches(talk):
    printed, errors = talk(
        'let other = print "ran"\nlet a = 3.0\nlet f x = a * x * x\nlet a = 0.0\n:dump final grad f (2.0 + a)'
    )
    text = "\n".join(printed[5:])
    assert (errors, printed.count("ran"), "ran" in text, "grad" in text) == ("", 1, False, False)
    assert output(text) == "12.0"


def test_a_dumped_function_takes_its_inputs_from_the_command_line(talk):
    printed, _ = talk(":dump final grad (fun (x, y) -> x * x * y)")
    write("dumped.nab", "\n".join(printed))
    assert nablam("dumped.nab", 3, 5, cwd=".").stdout == "(30.0, 9.0)\n"


def test_settings_choose_the_stages_of_a_dump(talk):
    plain, pure = (talk(f"{setting}\n:dump grad sin 1.0")[0] for setting in (":set pure off", ":set pure\n:set ad cps"))
    assert plain[0] == "(* ==== parse ==== *)"
    for heading in ("(* ==== store ==== *)", "(* ==== cps ==== *)"):
        assert heading in pure
        assert heading not in plain


def test_set(talk):
    printed, errors = talk(":set max-depth 5\n:s tr on\n:set ad tow\n:set\nlet rec f n = 1 + f n in f 0")
    assert printed == ["ad tower", "pure off", "trap-nan on", "max-depth 5"]
    assert "more than 5 calls deep" in errors


def test_a_strategy_that_was_edited_is_not_taken_for_the_old_one(talk, tmp_path):
    (file := tmp_path / "own.nab").write_text(text := (ROOT / "examples/strategies/wengert.nab").read_text())
    assert talk(f":set ad {file}\n") == ([], "")
    file.write_text(text.replace("= !d_x\n", "= 2.0 * !d_x\n"))
    assert "has changed" in talk(f":set ad {file}\n")[1]


def test_trap_nan_applies_to_earlier_functions(talk):
    printed, errors = talk("let f x = sqrt x\n:set trap-nan\nf (-1.0)\n:set trap-nan off\nf (-1.0)")
    assert printed[1:] == ["it : float = nan"]
    assert "<repl>:1:11: runtime error" in errors


def test_time(talk):
    answer, took = talk(":time 1 + 1")[0]
    assert answer == "it : int = 2"
    assert float(took.removeprefix("time: ").removesuffix(" s")) >= 0


def test_help_names_every_command(talk):
    text = "\n".join(talk(":h")[0])
    assert all(f":{name}" in text for name in ["type", "load", "reload", "browse", "dump", "time", "set", "quit"])


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (":nope", "no command `:nope`"),
        (":", "say which command"),
        (":type", "takes one expression"),
        (":type 1 +", "<repl>:1:10: syntax error"),
        (":load", "needs a file"),
        (":load gone.nab", "cannot read gone.nab"),
        (":reload", "no file has been loaded"),
        (":browse zzz", "no name starts with"),
        (":dump cps 1", "no stage `cps`"),
        (":dump List.map", "cannot make up an argument"),
        (":time", "needs an expression"),
        (":set colour red", "no setting `colour`"),
        (":set ad x", "no strategy `x`"),
        (":set pure maybe", "no value `maybe`"),
        (":set max-depth -1", "above 0"),
    ],
)
def test_a_wrong_command_costs_nothing(talk, command, complaint):
    printed, errors = talk(f"let x = 1\n{command}\nx")
    assert printed == ["x : int = 1", "it : int = 1"]
    assert complaint in errors


def test_every_built_in_name_has_its_line_in_the_manual():
    names = {name for name in Library().scope().outer_names if not name.startswith("Tensor.")}
    assert names <= manual.entries().keys()
