"""Arrays that are too large, recursion without end, and the end of memory. `--slow` adds native code."""

import gc
import inspect
import subprocess
import sys

import pytest
from support import failure, stage

from nablam.cli.verify import outcome
from nablam.runtime import memory


def program(body, under=""):
    """The fault is on line 2."""
    return f"let main x =\n  {body}\nlet () = print ({under} main (float (Array.length Sys.argv)))"


LARGE = {
    "make": "sum (Array.make 1000000000000 x)",
    "init": "sum (Array.init 1000000000000 (fun _ -> x))",
    "for": "sum [|for _ < 1000000000000 -> x|]",
    "a row": "sum (Array.make_matrix 1 1000000000000 x).(0)",
    "a matrix": "sum (Array.make_matrix 1000000 1000000 x).(0)",
}
ENDLESS = {
    "plain": "let rec f y = if y < 0.0 then y else x + f (y * x) in f x",
    "closure": "let r = ref sin in r := (fun y -> x + !r (y * x)); !r x",
    "grad": "let rec f y = if y < 0.0 then y else grad f y in f x",
    "continuation": "let rec f y = shift (fun k -> k (); print y); f (y * x) in reset (fun () -> f x); x",
}
# The passes make loops of these, or move the pending calls to the heap.
ENDLESS_AS_WRITTEN = {
    "reset": "let rec f () = reset f in f (); x",
    "checkpoint": "let rec f y = checkpoint f y in f x",
    "shift": "let rec f y = shift (fun k -> k ()); x + f y in reset (fun () -> print (f x)); x",
}


def stopped(text, until="final", backend="interp"):
    error = outcome(stage(text, until), ["test.nab"], 12, backend).error
    assert (error.kind, error.span.line) == ("runtime", 2)
    return error.message


@pytest.mark.parametrize("under", ["", "grad"])
@pytest.mark.parametrize("kind", LARGE)
def test_an_array_of_a_million_million_floats(backend, kind, under):
    assert "too large" in stopped(program(LARGE[kind], under), backend=backend)


@pytest.mark.parametrize("under", ["", "grad"])
@pytest.mark.parametrize("kind", ENDLESS)
def test_endless_recursion(backend, kind, under):
    assert "12 calls deep" in stopped(program(ENDLESS[kind], under), backend=backend)


@pytest.mark.parametrize("body", [*ENDLESS.values(), *ENDLESS_AS_WRITTEN.values()], ids=[*ENDLESS, *ENDLESS_AS_WRITTEN])
def test_endless_recursion_in_the_reference_meaning(body):
    assert "12 calls deep" in stopped(program(body), "mono")


def test_an_error_deep_down_keeps_no_frames():
    error = failure("let rec f n = if n = 0 then 1 / n else 1 + f (n - 1) ;; print (f 5000)")
    assert error.message == "division by zero"
    gc.collect()
    assert sum(map(inspect.isframe, gc.get_objects())) < 5000


HUNGRY = {
    "stack": ENDLESS["closure"],
    "small objects": "sum (Array.of_list (List.init 1000000000000 (fun i -> x * float i)))",
    "rows": "let m = Array.init 1000000 (fun _ -> Array.make 1000000 x) in m.(int_of_float x).(0)",
    "text": 'float_of_string (iterate 40 (fun text -> text ^ text) "0")',
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("kind", HUNGRY)
def test_the_interpreter_keeps_to_its_container_s_memory(tmp_path, kind):
    """The limit is a file that nothing else enforces, so `ulimit` stands far behind it."""
    (tmp_path / "memory.max").write_text(f"{160 * 2**20}\n")
    (tmp_path / "a.nab").write_text(program(HUNGRY[kind]))
    script = """if True:
        import atexit, pathlib, resource
        from nablam import cli
        from nablam.runtime import memory
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        memory._CONTAINER_LIMITS = ["memory.max"]
        atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
        cli.main()"""
    done = subprocess.run([sys.executable, "-c", script, "a.nab"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("a.nab:2:")
    assert "out of memory" in done.stderr
    assert int(done.stdout) < 160 * 2**10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_ration_ends_with_the_run():
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    with memory.rationed():
        assert 0 < resource.getrlimit(resource.RLIMIT_DATA)[0] <= memory.heap()
    assert resource.getrlimit(resource.RLIMIT_DATA) == before
