"""Errors, limits, memory, threads and Ctrl-C."""

import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from subprocess import PIPE

import pytest

FAULTS = """
let n = int_of_string Sys.argv.(2) and x = float_of_string Sys.argv.(3)
let rec endless k = 1 + endless (k + 1)
let rec down k = if k = 0 then 0 else 1 + down (k - 1)
let () = print "before"; match Sys.argv.(1) with
  | "divide" -> print ((-9223372036854775807 - 1) / n); print (7 mod n)
  | "mod" -> print ((-9223372036854775807 - 1) mod n)
  | "get" -> print [|1; 2|].(n)
  | "set" -> let a = [|1.0|] in a.(n) <- x; print a.(0)
  | "make" -> print (Array.length (Array.make n x))
  | "init" -> print (Array.init n (fun i -> i * i)).(0)
  | "truncate" -> print (truncate x)
  | "fail" -> failwith ("stop at " ^ string_of_int n)
  | "format" -> print (format_float n x)
  | "floats" -> print (x, min x 0.0, max 0.0 x, times 0.0 x, floor x, x ** 0.5, log x)
  | "csv" -> print (read_csv Sys.argv.(4)).(1).(n)
  | "endless" -> print (endless n)
  | "down" -> print (down n)"""


def test_every_error_is_the_interpreter_s(build, tmp_path):
    built, table = build(FAULTS, max_depth=500), tmp_path / "table.csv"
    table.write_text("a,b\n1,2\n3,4.5\n")
    failing = [
        *[("divide", 0, 0), ("mod", 0, 0), ("get", 2, 0), ("get", -1, 0), ("set", 1, 0), ("make", -1, 0)],
        *[("make", 2**62, 0), ("init", -5, 0), ("truncate", 0, "nan"), ("truncate", 0, 2.0**63), ("fail", -(2**63), 0)],
        *[("format", -1, 0), ("csv", 0, 0, tmp_path / "none"), ("endless", 0, 0), ("down", 500, 0), ("other", 0, 0)],
    ]
    for arguments in failing:
        printed, error = built.agreed(*arguments)
        assert (printed, error.kind) == ("before\n", "runtime"), arguments
    passing = [
        *[("divide", -1, 0), ("divide", -3, 0), ("mod", -1, 0), ("make", 0, 0), ("truncate", 0, -(2.0**63))],
        *[("format", 3, 2.5), ("csv", 1, 0, table), ("down", 499, 0)],
        *[("floats", 0, x) for x in ("nan", "inf", "-inf", "-0.0", "1e-7", "5e-324", "1e22", "-2.5")],
    ]
    for arguments in passing:
        assert built.agreed(*arguments).error is None, arguments
    assert "not an int" in built.agreed("get", "one", 0).error.message


def test_an_error_names_the_calls_that_led_to_it(build):
    built = build("""let rec leaf n = if n > 9 then 1 + leaf (n - 1) else 7 / n
let rec down k n = if k = 0 then 1 + leaf n else 1 + down (k - 1) n
;; print (down 500 1); print (down 3 (int_of_string Sys.argv.(1)))""")
    assert [(span.line, times) for span, times in built.agreed(0).error.calls] == [(2, 1), (2, 3), (3, 1)]


def test_recursion_goes_deep_and_ends_in_an_error(build):
    built = build(FAULTS)
    assert built.native("down", 1_500_000, 0).output == "before\n1500000\n"
    assert "2,000,000 calls deep" in built.native("endless", 0, 0).error.message


def test_threads_run_one_library_at_once(build):
    def work(built):
        return [built.native("down" if n % 2 else "get", 20_000 + n, 0) for n in range(40)]

    with ThreadPoolExecutor(3) as pool:
        for outcomes in pool.map(work, [build(FAULTS) for _ in range(3)]):
            assert [printed for printed, _ in outcomes[1::2]] == [f"before\n{n}\n" for n in range(20_001, 20_040, 2)]
            assert all(f"index {20_000 + 2 * i} " in error.message for i, (_, error) in enumerate(outcomes[::2]))


HUNGRY = """
let rec grow xs = if (List.hd xs).(0) = 0 then grow (Array.make 50 0 :: xs) else print xs
let rec sink k = if k < 0 then 0.0 else sin (sink (k + 1))
let rec step n weights = if n = 0 then weights else step (n - 1) (List.map (Array.map (fun w -> w + 1)) weights)
let () = print "started"; match Sys.argv.(1) with
  | "grow" -> grow [[|0|]]
  | "huge" -> print (Array.length (Array.make 200000000 Sys.argv.(0)))
  | "sink" -> print (sink 0)
  | "spin" -> while true do () done
  | "churn" -> while true do ignore (step 1 [Array.make 1000 0]) done
  | steps -> print (List.hd (step (int_of_string steps) [[|0|]; Array.make 100 0])).(0)"""


def test_a_long_run_holds_no_more_than_a_short_one(build):
    built, held = build(HUNGRY), []
    for steps in (100, 100_000):
        assert built.native(steps).output == f"started\n{steps}\n"
        held.append(built.execution.left)  # Arenas stay until the end, so this is their peak.
    assert held[0] == held[1] < 100_000


@contextmanager
def start(tmp_path, *words, **options):
    (tmp_path / "hungry.nab").write_text(HUNGRY)
    command = [sys.executable, "-u", "-m", "nablam", "run", "--backend", "c", "hungry.nab", *words]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer needs all the address space")
@pytest.mark.parametrize(
    ("case", "line", "message"), [("grow", 2, "out of memory"), ("huge", 7, "out of memory"), ("sink", 3, "too deep")]
)
def test_the_end_of_memory_is_a_located_error(tmp_path, case, line, message):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))

    with start(tmp_path, case, "--max-depth", str(10**12), preexec_fn=limit) as process:
        printed, complaint = process.communicate(timeout=60)
    assert (process.returncode, printed) == (1, "started\n")
    assert complaint.startswith(f"hungry.nab:{line}:")
    assert message in complaint


CALLER = """
import os, resource, signal, sys, threading
from nablam import driver
from nablam.lang.diagnostics import Source
from nablam.lang.infer.typed import check_source
from nablam.passes.pipeline import Options
from nablam.runtime.machine import Machine
from nablam.runtime.native import Execution
def compiled(*arguments):
    program = driver.compile_until(check_source(Source("faults", sys.argv[1])), Options()).program
    return Execution(program, Machine(arguments=["", *arguments]))
"""


def call(script, program):
    done = subprocess.run([sys.executable, "-c", CALLER + script, program], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer needs all the address space")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_stacks_leave_the_memory_to_others(limit):
    script = f"""
import mmap
resource.setrlimit(resource.{limit}, (2**30, 2**30))
kept = [compiled("down", "1500000", "0") for _ in range(5)] + [compiled("make", "25000000", "0")]
for run in kept: run()
print(len(mmap.mmap(-1, 2**30 - 2**28, access=mmap.ACCESS_COPY)))"""
    assert call(script, FAULTS) == [*["before", "1500000"] * 5, "before", "25000000", str(2**30 - 2**28)]


def test_a_run_goes_on_after_the_caller_s_own_handler():
    """Only a run that has been suspended twice and resumed twice can meet the third signal."""
    script = """
seen, again = [], lambda: threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
def handler(*_):
    seen.append(1)
    if len(seen) == 3: raise TimeoutError
    again()
run = compiled("spin")
signal.signal(signal.SIGINT, handler)
again()
try: run()
except TimeoutError: print(len(seen), signal.getsignal(signal.SIGINT) is handler)"""
    assert call(script, HUNGRY) == ["started", "3", "True"]


@pytest.mark.parametrize("case", ["spin", "churn"])
def test_ctrl_c_stops_an_endless_loop(tmp_path, case):
    with start(tmp_path, case, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == "started\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        assert "Traceback" not in process.stderr.read()
