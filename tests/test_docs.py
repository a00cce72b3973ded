"""Every example in the README and in docs/*.md. The word after a block's fence says how it is tested.

ocaml    A whole program. With comments `(* => line *)` or `(* error: kind *)` it is run and held to them.
         Any other must type-check. A block whose first line is a file's name, as in `(* fit.nab *)`, is also saved
         under that name for the page's commands; if it has no such comments, those commands are its only test.
console  Each command `$ nablam ...` or `$ uv run nablam ...`, perhaps after | or &&, is run as from the root of the
         repository. It must print the lines shown below it, on standard output and error together, and may fail
         only if they show an error. A line `...` stands for any lines. Floats agree to 1e-9, and blank lines and
         trailing spaces do not count. Other commands are not run.

Blocks of any other kind, such as `text` and `sh`, are not run, but a table of `nablam compare` must have the right
numbers of refs. Every link must lead to a file and a heading that exist.
"""

import io
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT, holds, run, typed

from nablam.cli import main
from nablam.cli.verify import same_line

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, kind):
    """The place and text of each block of one kind."""
    text = page.read_text(encoding="utf-8")
    for found in re.finditer(r"^ *```(\w*)\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL):
        if found[1] == kind:
            line = text.count("\n", 0, found.start()) + 1
            yield f"{page.name}:{line}", textwrap.dedent(found[2])


def file_name(program):
    found = re.match(r"\(\* ([\w-]+\.nab) \*\)\n", program)
    return found and found[1]


def has_answers(program):
    return re.search(r"\(\* (=>|error:)", program)


def commands(session):
    """Each use of `nablam` in a console block, with the lines below it."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        if re.search(r"(^|\| |&& )(uv run )?nablam\b", command):
            yield command.replace("uv run nablam", "nablam"), shown


def lines(text):
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def fits(shown, printed):
    ends = {0}  # How many printed lines the shown ones so far can stand for.
    for line in shown:
        if line.strip() == "...":
            ends = set(range(min(ends), len(printed) + 1)) if ends else ends
        else:
            ends = {end + 1 for end in ends if end < len(printed) and same_line(printed[end], line)}
    return len(printed) in ends


def execute(command):
    """The exit status and the output. Only a command that needs a shell gets a process of its own."""
    if re.search(r"[|<>&;$]", re.sub(r"'[^']*'|\"[^\"]*\"", "", command)):
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(["sh", "-c", f"exec 2>&1; {command}"], env=environment, input=b"", stdout=subprocess.PIPE)
        return done.returncode, done.stdout.decode()
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", shlex.split(command, comments=True))
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        main()
    return stop.value.code or 0, stream.buffer.getvalue().decode()


@pytest.fixture
def workplace(page, tmp_path, monkeypatch):
    """A folder that looks like the repository and has the page's files, so that no command writes into the real one."""
    for entry in ROOT.iterdir():
        if entry.is_dir():
            (tmp_path / entry.name).symlink_to(entry)
    for _, program in blocks(page, "ocaml"):
        if name := file_name(program):
            (tmp_path / name).write_text(program, encoding="utf-8")
    monkeypatch.chdir(tmp_path)


def examples(kind, wanted):
    return [pytest.param(page, text, id=at) for page in PAGES for at, text in blocks(page, kind) if wanted(text)]


@pytest.mark.parametrize(("page", "program"), examples("ocaml", lambda text: has_answers(text) or not file_name(text)))
def test_program(workplace, program):
    if has_answers(program):
        holds(program, run(program))
    else:
        typed(program)


@pytest.mark.parametrize(("page", "session"), examples("console", lambda text: any(commands(text))))
def test_commands(workplace, session, request):
    if "--backend c" in session:
        request.getfixturevalue("c_compiler")
    for command, shown in commands(session):
        status, printed = execute(command)
        assert fits(lines(shown), lines(printed)), f"$ {command}\n{printed}"
        assert status == 0 or re.search(r"[eE]rror|^nablam: |differs", shown, re.MULTILINE), f"$ {command}\n{printed}"


@pytest.mark.parametrize(("page", "session"), examples("text", lambda text: text.startswith("$ nablam compare")))
def test_a_table_of_strategies(workplace, session):
    def steady(table):
        """The strategy, whether it agrees, and the refs that it makes."""
        return [(row[0], row[1], row[4]) for row in map(str.split, lines(table)[1:])]

    ((command, shown),) = commands(session)
    assert steady(execute(command)[1]) == steady(shown)


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)(\S+?)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", [*PAGES, *sorted((ROOT / "examples").rglob("*.md"))], ids=lambda page: page.name)
def test_links(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "a.md").write_text("# The `top`\n[a](#the-top) [b](a.md#end) [c](b.md) [d](https://example.invalid)")
    assert list(broken_links(tmp_path / "a.md")) == ["a.md#end", "b.md"]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


@pytest.mark.parametrize(
    ("shown", "expected"),
    [("a b c", True), ("a ...", True), ("... b ... c", True), ("a b", False), ("b ...", False), ("... c ... a", False)],
)
def test_only_dots_skip_lines(shown, expected):
    assert fits(shown.split(), ["a", "b", "c"]) == expected
