"""Running a task on each system: first the check of its result, and only then the clock."""

import ctypes
import gc
import re
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy
import tensors
from tasks import HERE, Task

import nablam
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
    grown, spent, times = watch_memory(), 0.0, list[float]()
    while spent < 0.2 or len(times) < 3:
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
        spent += times[-1]
    return Cost(min(times), grown(), compiling)


def checked(ready: Callable[[], Callable[[], Any]], wanted: Any) -> Cost:
    """`ready` compiles, and gives the work."""
    began = time.perf_counter()
    work = ready()
    compiling = time.perf_counter() - began
    check(work(), wanted)
    return timed(work, compiling)


def flat_inputs(task: Task) -> Any:
    return numpy.concatenate([[], *[array.ravel() for array in task.arrays()]])


class PlainC:
    """The peers in C, built with the back end's own flags and `flags`."""

    def __init__(self, *flags: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            # Linking with -ffast-math would make the whole process flush subnormal floats to zero.
            compiler(*flags, "-c", "-o", f"{folder}/peers.o", str(HERE / "peers.c"))
            compiler("-shared", "-o", f"{folder}/peers.so", f"{folder}/peers.o", "-lm")
            self.library = ctypes.CDLL(f"{folder}/peers.so")

    def work(self, task: Task, part: str) -> Callable[[], Any]:
        entry = self.library[task.kind if part == "function" else task.kind + "_derivative"]
        flat = flat_inputs(task)
        sizes, out = numpy.array(list(task.sizes.values())), numpy.empty(len(flat) + 4)
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (sizes, flat, out)]
        return lambda: out[: entry(*pointers)]

    def __call__(self, task: Task, part: str, wanted: Any) -> Cost:
        return checked(lambda: self.work(task, part), wanted)


class Nablam:
    """Sizes come at run time, so a program is compiled once for all of them."""

    def __init__(self, ad: str, **options: bool) -> None:
        self.ad, self.options = ad, options
        self.programs: dict[str, tuple[native.Execution, float]] = {}

    def __call__(self, task: Task, part: str, wanted: Any) -> Cost:
        if task.called:
            return checked(lambda: self.from_python(task, part), wanted)
        printed, watches = list[float](), []

        def write(line: str) -> None:
            if line == "ready\n":
                watches.append(watch_memory())
            else:
                printed.append(float(line))

        program, compiling = self.compiled(task.kind, task.source(getattr(task, part)))
        program.machine.write, program.machine.arguments = write, [task.kind, "check", *task.arguments]
        program()
        check(numpy.frombuffer(program.machine.host.given), wanted)
        program.machine.arguments = [task.kind, "time", *task.arguments]
        program.free_spares()  # Or they would hide the memory that the task needs.
        program()
        return Cost(min(printed), watches[-1](), compiling)

    def compiled(self, name: str, text: str) -> tuple[native.Execution, float]:
        if text not in self.programs:
            began = time.perf_counter()
            with driver.room():
                last = driver.compile_until(check_source(Source(name, text)), Options(self.ad, **self.options))
                self.programs[text] = native.Execution(last.program, Machine()), time.perf_counter() - began
        return self.programs[text]

    def from_python(self, task: Task, part: str) -> Callable[[], Any]:
        module = nablam.load(task.file, backend="c", ad=self.ad, **self.options)
        function, arrays = module[getattr(task, part)], task.arrays()
        function.prepare(*arrays)
        return lambda: function(*arrays)


class Tensors:
    """JAX or PyTorch."""

    def __init__(self, framework: Any) -> None:
        self.framework, self.version = framework, framework.version

    def __call__(self, task: Task, part: str, wanted: Any) -> Cost | None:
        f, arrays = self.framework, task.arrays()
        if task.kind not in f.TASKS:
            return None
        function = getattr(tensors, task.kind)(f, **task.sizes)[part == "derivative"]
        return checked(lambda: f.ready(function, arrays), wanted)


class Enzyme:
    """Enzyme's gradient of the function in C, by way of JAX. For each task, where the gradient starts in the inputs."""

    STARTS: ClassVar = {"llsq": 0, "lse": 0, "det": 0, "ode": 0, "pendulum": 0, "gmm": 1, "lstm": 0}

    def __init__(self) -> None:
        from enzyme_ad.jax import cpp_call

        self.cpp_call, self.jax, self.version = cpp_call, tensors.Jax(), version("enzyme-ad")

    def __call__(self, task: Task, part: str, wanted: Any) -> Cost | None:
        if task.kind not in self.STARTS or part == "function":
            return None
        flat, jax = flat_inputs(task), self.jax.jax
        start = sum(array.size for array in task.arrays()[: self.STARTS[task.kind]])
        source = f"""#define restrict __restrict
            {(HERE / "peers.c").read_text(encoding="utf-8")}
            void f(enzyme::tensor<double, 1> &out, const enzyme::tensor<double, {len(flat)}> &in) {{
                const long size[] = {{{", ".join(map(str, task.sizes.values()))}}};
                {task.kind}(size, (const double *)&in, (double *)&out);
            }}"""
        shapes, flags = [jax.core.ShapedArray([1], flat.dtype)], ("-w", "-fgnuc-version=4.2.1")
        flags += ("-isystem", compiler("-print-file-name=include").strip())  # Its own compiler comes with no stddef.h.
        gradient = jax.grad(lambda x: self.cpp_call(x, out_shapes=shapes, source=source, argv=flags)[0][0])
        return checked(lambda: self.jax.ready(lambda x: gradient(x)[start : start + len(wanted)], [flat]), wanted)
