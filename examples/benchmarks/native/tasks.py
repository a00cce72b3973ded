"""The tasks: their sizes, and how to call each in Nablam."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy

HERE = Path(__file__).resolve().parent
GRADBENCH = HERE.parent.parent / "gradbench"


class Task(NamedTuple):
    """`inputs` gives each input's name and shape, in the order in which they are drawn. The rest is Nablam.

    A task that is `called` from Python names two functions of its file, which take the inputs as NumPy's arrays.
    """

    file: Path
    sizes: dict[str, int]
    inputs: dict[str, tuple[int, ...]]
    function: str
    derivative: str
    setup: str = ""
    called: bool = False

    @property
    def kind(self) -> str:
        """What the peers call it."""
        return self.file.stem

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


def llsq(n: int, m: int) -> Task:
    return Task(GRADBENCH / "llsq.nab", {"n": n, "m": m}, {"x": (m,)}, "primal x n", "gradient x n")


def lse(n: int) -> Task:
    return Task(GRADBENCH / "lse.nab", {"n": n}, {"x": (n,)}, "primal x", "gradient x")


def det(ell: int) -> Task:
    return Task(GRADBENCH / "det.nab", {"ell": ell}, {"a": (ell * ell,)}, "primal a ell", "gradient a ell")


def ode(n: int, s: int) -> Task:
    """GradBench differentiates the last component alone, which at these sizes is zero, like its whole gradient."""
    total = "sum (primal x s)"
    return Task(GRADBENCH / "ode.nab", {"n": n, "s": s}, {"x": (n,)}, total, f"grad (fun x -> {total}) x")


def kmeans(k: int, n: int, d: int) -> Task:
    sizes, inputs = {"k": k, "n": n, "d": d}, {"points": (n, d), "centroids": (k, d)}
    return Task(GRADBENCH / "kmeans.nab", sizes, inputs, "cost points centroids", "dir points centroids")


def gmm(d: int, k: int, n: int) -> Task:
    inputs = {"x": (n, d), "alpha": (k,), "mu": (k, d), "q": (k, d), "l": (k, d * (d - 1) // 2)}
    given = "d k n x 0 1.0 alpha mu q l"
    return Task(GRADBENCH / "gmm.nab", {"d": d, "k": k, "n": n}, inputs, f"objective {given}", f"jacobian {given}")


def lstm(layers: int, length: int, width: int) -> Task:
    sizes, given = {"layers": layers, "length": length, "width": width}, "main extra state sequence"
    shapes = [(2 * layers, 4 * width), (3, width), (2 * layers, width), (length, width)]
    inputs = dict(zip(given.split(), shapes, strict=True))
    return Task(GRADBENCH / "lstm.nab", sizes, inputs, f"objective {given}", f"jacobian {given}")


def pendulum(steps: int) -> Task:
    at = "(1.0 + x.(0), 9.81 + x.(1))"
    return Task(HERE / "pendulum.nab", {"steps": steps}, {"x": (2,)}, f"swing steps {at}", f"grad (swing steps) {at}")


def tree(n: int) -> Task:
    return Task(HERE / "tree.nab", {"n": n}, {"leaves": (n,)}, "blend t", "grad blend t", "let t = grow leaves 0 n")


def stencil(n: int, sweeps: int) -> Task:
    sizes = {"n": n, "sweeps": sweeps}
    return Task(HERE / "stencil.nab", sizes, {"u": (n, n)}, "relax sweeps u", "grad (relax sweeps) u")


def network(n: int, inputs: int, hidden: int, classes: int) -> Task:
    sizes = {"n": n, "inputs": inputs, "hidden": hidden, "classes": classes}
    shapes: dict[str, tuple[int, ...]] = {"x": (n, inputs)}
    for k, (rows, columns) in enumerate([(hidden, inputs), (hidden, hidden), (classes, hidden)], 1):
        shapes |= {f"w{k}": (rows, columns), f"b{k}": (rows,)}
    setup = "let weights = map_floats (fun w -> 0.5 * w - 0.25) ((w1, b1), (w2, b2), (w3, b3))"
    return Task(HERE / "network.nab", sizes, shapes, "loss x weights", "grad (loss x) weights", setup)


def attention(n: int, d: int) -> Task:
    return Task(HERE / "attention.nab", {"n": n, "d": d}, dict.fromkeys("qkv", (n, d)), "loss", "gradient", called=True)


def logistic(n: int, d: int) -> Task:
    inputs = {"w": (d,), "x": (n, d), "y": (n,)}
    return Task(HERE / "logistic.nab", {"n": n, "d": d}, inputs, "loss", "gradient", called=True)


MAIN = {
    "llsq": llsq(4096, 128),
    "lse": lse(160_000),
    "det": det(9),
    "ode": ode(10_000, 100),
    "kmeans": kmeans(100, 10_000, 16),
    "gmm": gmm(20, 25, 1000),
    "lstm": lstm(4, 1024, 14),
    # These two are searches by nested derivatives, and have no function to time alone.
    "particle": Task(GRADBENCH / "particle.nab", {"w": 0}, {}, "", "rr (float w)"),
    "saddle": Task(GRADBENCH / "saddle.nab", {"at": 1}, {}, "", "rr (float at, float at)"),
    "pendulum": pendulum(10_000_000),
    "tree": tree(1_000_000),
    "stencil": stencil(200, 25),
    "network": network(256, 32, 64, 10),
}
# Of these only the derivatives are timed.
OTHERS = {
    "llsq-small": llsq(512, 8),
    "llsq-large": llsq(16_384, 512),
    "lse-small": lse(5000),
    "lse-large": lse(1_280_000),
    "ode-small": ode(10, 1000),
    "ode-large": ode(100_000, 30),
    "kmeans-small": kmeans(10, 1000, 2),
    "kmeans-large": kmeans(200, 10_000, 64),
    "gmm-small": gmm(2, 5, 1000),
    "gmm-large": gmm(64, 25, 1000),
    "lstm-small": lstm(2, 256, 4),
    "lstm-large": lstm(2, 256, 256),
    "stencil-small": stencil(20, 25),
    "stencil-large": stencil(600, 10),
    "network-small": network(256, 4, 8, 3),
    "network-large": network(256, 256, 512, 10),
    "attention": attention(256, 64),
    "logistic": logistic(10_000, 100),
}
TASKS = MAIN | OTHERS
