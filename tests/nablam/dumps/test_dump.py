import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def defined(text):
    return re.findall(r"^(?:let rec|let|and|type) (\w+)", text, re.MULTILINE)


def test_only_shows_what_was_made_from_the_function(command):
    assert defined(command("dump", "layers.nab", "--only", "loss", "--after", "parse").out) == ["loss"]
    lifted = command("dump", "layers.nab", "--only", "loss", "--after", "lift").out
    assert sorted(defined(lifted)) == ["loss", "loss_fun", "sin_2"]
    assert defined(command("dump", "layers.nab", "--only", "scale", "--after", "defun").out) == [
        "scale_closure",
        "scale",
    ]


def test_only_follows_a_function_that_was_inlined(command):
    out = command("dump", "layers.nab", "--only", "scale", "--after", "simplify").out
    assert "`scale` is now part of the code below" in out
    assert re.search(r"Scale a -> a \* ", out)
    assert "print" not in out


def test_only_takes_a_name_that_a_pass_made(command):
    out = command("dump", "layers.nab", "--only", "apply_scale_closure", "--until", "defun").out
    assert defined(out) == ["apply_scale_closure"]
    assert out.count("nothing at this stage") == 5


def test_a_diff_has_the_changed_lines(command):
    def lines(*words):
        return command("dump", "layers.nab", "--after", *words).out.splitlines()[2:]

    before, after, diff = set(lines("mono")), set(lines("derive")), lines("derive", "--diff")
    assert diff[:2] == ["--- mono", "+++ derive"]
    assert {line[1:] for line in diff[2:] if line[0] == "+"} - {""} == after - before
    assert {line[1:] for line in diff[2:] if line[0] == "-"} == before - after != set()


def test_folding_temporaries_is_no_change(command):
    assert "(* no change *)" in command("dump", "layers.nab", "--only", "scale", "--after", "lift", "--diff").out
    out = command("dump", "layers.nab", "--after", "lift", "--diff").out
    assert not re.search(r"^[-+].*(print|vjp)", out, re.MULTILINE)


def test_every_run_gives_the_same_text(command):
    words = "dump", "layers.nab", "--json"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    other = subprocess.run([sys.executable, "-m", "nablam", *words], capture_output=True, text=True, env=environment)
    assert other.stdout == command(*words).out != ""


def test_the_steps_of_ad_have_their_active_floats_marked(command):
    Path("steps.nab").write_text(
        "let n = float (Array.length Sys.argv)\nlet () = print (grad (fun w -> w * w * n) 3.0)"
    )
    assert not any("/" in name for name in command("dump", "steps.nab", "--list").out.split())
    names = command("dump", "steps.nab", "--list", "--steps").out.split()
    assert names.index("simplify") < names.index("ad/vjp/expand") < names.index("ad/vjp/reverse") < names.index("ad")
    marked = set(re.findall(r"•(\w+)", command("dump", "steps.nab", "--after", "ad/vjp/copy").out))
    assert "w" in marked and "n" not in marked
    assert command("verify", "steps.nab", "--steps").out.splitlines() == [f"{name}: ok" for name in names]


UNUSED = "let f x = x * sin x\nlet df = grad f\nlet loss (w, b) = let r = w * 2.0 + b in r * r\nlet () = print 1\n"


def shown(command, *words):
    Path("unused.nab").write_text(UNUSED)
    status, out, err = command("dump", "unused.nab", "--after", "final", *words)
    assert (status, err) == (0, "")
    return out


def test_only_shows_a_derivative_that_nothing_calls(command):
    Path("shown.nab").write_text(shown(command, "--only", "df") + "let () = print (df 2.0)")
    assert float(command("shown.nab").out) == pytest.approx(math.sin(2) + 2 * math.cos(2))


@pytest.mark.parametrize(
    ("expression", "use", "printed"),
    [("grad loss", "grad_loss (1.0, 1.0)", "(12.0, 6.0)"), ("f 0.0 + 1.0", "f_expression ()", "1.0")],
)
def test_an_expression_is_shown_with_what_it_needs(command, expression, use, printed):
    Path("shown.nab").write_text(f"{shown(command, '--expr', expression)}let () = print ({use})")
    assert command("shown.nab").out == f"{printed}\n"


def test_a_faulty_expression_is_located(command):
    status, _, err = command("dump", "layers.nab", "--expr", "grad lose")
    assert status == 1 and err.startswith("<expr>:1:6:")


def test_brief_leaves_out_library_code(command):
    whole, brief = (defined(command("dump", "layers.nab", "--after", "defun", *more).out) for more in ([], ["--brief"]))
    assert {"grad_2", "loss", "scale", "scale_closure"} <= set(whole)
    assert {"loss", "scale", "scale_closure"} <= set(brief) and not any("grad_" in n or "fold" in n for n in brief)


def test_a_function_that_is_shown_outlives_fusion(command):
    Path("a.nab").write_text("let f v = sum (Array.map sin v)")
    out = command("dump", "a.nab", "--only", "f", "--after", "fuse").out
    assert "let f (v : float array) : float =" in out and "sin" in out
