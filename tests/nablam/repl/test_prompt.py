"""The REPL in a pseudo-terminal."""

import os
import signal
import sys

import pexpect
import pytest

UP, PASTE, END_PASTE = "\x1b[A", "\x1b[200~", "\x1b[201~"


def heed_ctrl_c():
    """Tests that a script starts in the background ignore it, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal:
    def __init__(self, home, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment |= {"TERM": "xterm", "XDG_STATE_HOME": str(home), **variables}
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", "nablam"],
            env=environment,
            cwd=home,
            encoding="utf-8",
            timeout=60,
            preexec_fn=heed_ctrl_c,
        )
        self.child.delaybeforesend = None
        self.sees("∇")

    def sees(self, text):
        self.child.expect_exact(text)

    def types(self, keys, *texts):
        """Send keys, and wait for each text in turn."""
        self.child.send(keys)
        for text in texts:
            self.sees(text)

    def leaves(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        assert self.child.exitstatus == 0


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "weights.nab").write_text("let weight = 0.25")
    terminal = Terminal(home)
    yield terminal
    terminal.leaves(":q\r")


def test_unfinished_input_goes_on(terminal):
    terminal.types("let cube x =\r", "·")
    terminal.types("  x * x * x\r", "cube : 'num -> 'num = <fun>", "∇")
    terminal.types("grad cube 2.0\r", "it : float = 12.0", "∇")


def test_cases_go_on_until_an_empty_line(terminal):
    for line in ["let sign = function", "| 0.0 -> 0.0", "| x -> x / abs x"]:
        terminal.types(f"{line}\r", "·")
    terminal.types("\r", "sign : float -> float", "∇")
    terminal.types("sign (-4.0)\r", "it : float = -1.0", "∇")


def test_alt_enter_adds_a_line(terminal):
    terminal.types("40\x1b\r", "·")
    terminal.types("+ 2\r", "it : int = 42", "∇")


@pytest.mark.parametrize(("start", "end"), [(PASTE, END_PASTE + "\r"), ("", "")], ids=["marked", "unmarked"])
def test_a_paste_keeps_its_definitions_whole(terminal, start, end):
    text = "let rec even n = n = 0 || odd (n - 1)\rand odd n = n <> 0\r  && even (n - 1)\r\reven 7\r"
    terminal.types(start + text + end, "odd : ", "it : bool = false", "∇")


def test_ctrl_c_stops_an_entry_and_keeps_the_rest(terminal):
    terminal.types("let kept = 1\r", "kept : int = 1", "∇")
    terminal.types("let kept = 2 let () = print (111 * 111); reset (fun () -> while true do () done)\r", "12321")
    terminal.types("\x03", "interrupted", "∇")
    terminal.types("let half =\r", "·")
    terminal.types("\x03", "\x1b[?2004h", "∇")  # The editor asks for marked pastes each time that it starts.
    terminal.types("kept\r", "it : int = 1", "∇")
    terminal.types("shift (fun k -> k ())\r", "has no `reset`", "∇")


def test_a_continuation_outlives_its_entry(terminal):
    terminal.types("let later = ref (fun (_ : int) -> ())\r", "later : ", "∇")
    terminal.types("reset (fun () -> print (1000 * shift (fun k -> later := k))); 0\r", "it : int = 0", "∇")
    terminal.types("!later 7; !later 8\r", "7000", "8000", "∇")


def test_tab_completes_names_commands_and_files(terminal):
    terminal.types("let wavelength = 0.5\r", "wavelength : float", "∇")
    terminal.types("Array.leng\t [|wavel\t|]\r", "it : int = 1", "∇")
    terminal.types(":lo\t wei\t\r", "weight : float = 0.25", "∇")


def test_input_and_errors_are_in_colour(terminal):
    terminal.types("if", "\x1b[0;34;1mif")
    terminal.types(" 1.0 then ()\r", "\x1b[1;31mtype error:", "∇")


def test_history_outlives_the_process(tmp_path):
    first = Terminal(tmp_path)
    first.types("6 *\r7\r", "it : int = 42", "∇")
    first.leaves("\x04")
    second = Terminal(tmp_path)
    second.types(UP, "7")
    second.types("\r", "it : int = 42", "∇")
    second.leaves("\x04")


def test_a_dumb_terminal_with_nowhere_to_keep_history(tmp_path):
    (tmp_path / "nablam").touch()
    terminal = Terminal(tmp_path, TERM="dumb")
    terminal.types("1 +\r2\r", "it : int = 3", "∇")
    terminal.leaves(":q\r")
