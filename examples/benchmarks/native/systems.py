"""Running a task on each system: first the check of its result, and only then the clock."""

import ctypes
import gc
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import tensors
from tasks import HERE, TASKS

from nablam import driver
from nablam.lang.diagnostics import Source
from nablam.lang.infer.typed import check_source
from nablam.passes.pipeline import Options
from nablam.runtime import native
from nablam.runtime.machine import Machine
from nablam.runtime.native.build import compiler

TOLERANCE = 1e-6  # Of the largest float of the result, however small that is.


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    compiling: float = 0.0


class Wrong(Exception):
    pass


def check(got: Any, wanted: Any) -> None:
    parts = got if isinstance(got, tuple) else [got]
    got, scale = numpy.concatenate([numpy.asarray(part).ravel() for part in parts]), abs(wanted).max()
    if not 0 < scale < numpy.inf:
        raise Wrong(f"the reference's largest float is {scale}, so it can check nothing")
    if got.shape != wanted.shape or not abs(got - wanted).max() <= TOLERANCE * scale:
        raise Wrong(f"the result is {got}, not {wanted}")


def watch_memory() -> Callable[[], float]:
    """A function that tells by how many MiB the resident memory has at most grown since now."""

    def status(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far.
    before = status("VmRSS")
    return lambda: max(0.0, status("VmHWM") - before)


def timed(work: Callable[[], object], compiling: float = 0.0) -> Cost:
    """The quickest of several runs, by the same rule as in harness.nab."""
    grown, times = watch_memory(), list[float]()
    while sum(times) < 0.3 or (len(times) < 3 and sum(times) < 1.5):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return Cost(min(times), grown(), compiling)


class PlainC:
    """The peers in C, built with the back end's own flags. Their results are what all others are held to."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            compiler("-shared", "-o", f"{folder}/peers.so", str(HERE / "peers.c"), "-lm")
            self.library = ctypes.CDLL(f"{folder}/peers.so")

    def work(self, name: str, part: str) -> Callable[[], Any]:
        entry = self.library[name if part == "function" else name + "_derivative"]
        flat = numpy.concatenate([[], *[array.ravel() for array in TASKS[name].arrays()]])
        sizes, out = numpy.array(list(TASKS[name].sizes.values())), numpy.empty(len(flat) + 4)
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (sizes, flat, out)]
        return lambda: out[: entry(*pointers)]


def nablam(name: str, part: str, wanted: Any, ad: str) -> Cost:
    task, printed, watches = TASKS[name], list[float](), []

    def write(line: str) -> None:
        if line == "ready\n":
            watches.append(watch_memory())
        else:
            printed.append(float(line))

    machine, began = Machine(write, [name, "check", *task.arguments]), time.perf_counter()
    with driver.room():
        typed = check_source(Source(name, task.source(getattr(task, part))))
        program = native.Execution(driver.compile_until(typed, Options(ad)).program, machine)
    compiling = time.perf_counter() - began
    program()
    check(printed, wanted)
    printed.clear()
    machine.arguments = [name, "time", *task.arguments]
    program()
    return Cost(min(printed), watches[-1](), compiling)


def framework(f: Any, name: str, part: str, wanted: Any) -> Cost | None:
    if name not in f.TASKS:
        return None
    function = getattr(tensors, name)(f, **TASKS[name].sizes)[part == "derivative"]
    arrays, began = TASKS[name].arrays(), time.perf_counter()
    work = f.ready(function, arrays)
    compiling = time.perf_counter() - began
    check(work(), wanted)
    return timed(work, compiling)
