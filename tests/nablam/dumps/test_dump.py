import os
import re
import subprocess
import sys
from pathlib import Path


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
