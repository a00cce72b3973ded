"""The tasks: their sizes, and how to call each in Nablam."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy

HERE = Path(__file__).resolve().parent
GRADBENCH = HERE.parent.parent / "gradbench"


class Task(NamedTuple):
    """`inputs` gives each input's name and shape, in the order in which they are drawn. The rest is Nablam."""

    file: Path
    sizes: dict[str, int]
    inputs: dict[str, tuple[int, ...]]
    function: str
    derivative: str
    setup: str = ""

    def source(self, work: str) -> str:
        definitions = self.file.read_text(encoding="utf-8").partition("(* ---- check ---- *)")[0]
        lines = [definitions, (HERE / "harness.nab").read_text(encoding="utf-8")]
        lines += [f"let {name} = size {k}" for k, name in enumerate(self.sizes)]
        count = len(self.sizes)
        for name, shape in self.inputs.items():
            sizes = " ".join(f"(size {count + k})" for k in range(len(shape)))
            lines.append(f"let {name} = {'vector' if len(shape) == 1 else 'matrix'} {sizes}")
            count += len(shape)
        return "\n".join([*lines, self.setup, f"let () = measure (fun () -> {work})"])

    @property
    def arguments(self) -> list[str]:
        """Sizes come at run time, for Nablam as for C."""
        return [str(n) for n in [*self.sizes.values(), *[n for shape in self.inputs.values() for n in shape]]]

    def arrays(self) -> list[Any]:
        if not self.inputs:
            return []
        ends = numpy.cumsum([numpy.prod(shape) for shape in self.inputs.values()])
        parts = numpy.split(noise(ends[-1]), ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.inputs.values(), strict=True)]


def noise(count: int) -> Any:
    def scramble(h: Any) -> Any:
        return (h * h * 7919 + h * 104729 + 12345) % 10000019

    i = numpy.arange(count, dtype=numpy.int64)
    return scramble(scramble(i) + i) / 10000019


TASKS = {
    "llsq": Task(GRADBENCH / "llsq.nab", {"n": 4096, "m": 128}, {"x": (128,)}, "primal x n", "gradient x n"),
    "lse": Task(GRADBENCH / "lse.nab", {"n": 160_000}, {"x": (160_000,)}, "primal x", "gradient x"),
    "det": Task(GRADBENCH / "det.nab", {"ell": 9}, {"a": (81,)}, "primal a ell", "gradient a ell"),
    # GradBench differentiates the last component alone, which at this size is zero, like its whole gradient.
    "ode": Task(
        GRADBENCH / "ode.nab",
        {"n": 10_000, "s": 100},
        {"x": (10_000,)},
        "sum (primal x s)",
        "grad (fun x -> sum (primal x s)) x",
    ),
    "kmeans": Task(
        GRADBENCH / "kmeans.nab",
        {"k": 100, "n": 10_000, "d": 16},
        {"points": (10_000, 16), "centroids": (100, 16)},
        "cost points centroids",
        "dir points centroids",
    ),
    "gmm": Task(
        GRADBENCH / "gmm.nab",
        {"d": 20, "k": 25, "n": 1000},
        {"x": (1000, 20), "alpha": (25,), "mu": (25, 20), "q": (25, 20), "l": (25, 190)},
        "objective d k n x 0 1.0 alpha mu q l",
        "jacobian d k n x 0 1.0 alpha mu q l",
    ),
    "lstm": Task(
        GRADBENCH / "lstm.nab",
        {"layers": 4, "length": 1024, "width": 14},
        {"main": (8, 56), "extra": (3, 14), "state": (8, 14), "sequence": (1024, 14)},
        "objective main extra state sequence",
        "jacobian main extra state sequence",
    ),
    # These two are searches by nested derivatives, and have no function to time alone.
    "particle": Task(GRADBENCH / "particle.nab", {"w": 0}, {}, "", "rr (float w)"),
    "saddle": Task(GRADBENCH / "saddle.nab", {"at": 1}, {}, "", "rr (float at, float at)"),
    "pendulum": Task(
        HERE / "pendulum.nab",
        {"steps": 10_000_000},
        {"x": (2,)},
        "swing steps (1.0 + x.(0), 9.81 + x.(1))",
        "grad (swing steps) (1.0 + x.(0), 9.81 + x.(1))",
    ),
    "tree": Task(
        HERE / "tree.nab",
        {"n": 1_000_000},
        {"leaves": (1_000_000,)},
        "blend t",
        "grad blend t",
        "let t = grow leaves 0 n",
    ),
    "stencil": Task(
        HERE / "stencil.nab", {"n": 200, "sweeps": 25}, {"u": (200, 200)}, "relax sweeps u", "grad (relax sweeps) u"
    ),
    "network": Task(
        HERE / "network.nab",
        {"n": 256, "inputs": 32, "hidden": 64, "classes": 10},
        {"x": (256, 32), "w1": (64, 32), "b1": (64,), "w2": (64, 64), "b2": (64,), "w3": (10, 64), "b3": (10,)},
        "loss x weights",
        "grad (loss x) weights",
        "let weights = map_floats (fun w -> 0.5 * w - 0.25) ((w1, b1), (w2, b2), (w3, b3))",
    ),
}
