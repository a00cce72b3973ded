"""Random NumPy programs. Each line is tried on NumPy, and kept if it gives a modest array of finite floats."""

import copy

import numpy as np

UNARY = [
    "np.sin({a})", "np.tanh({a})", "-{a}", "{a} ** 2", "np.exp(-{a} ** 2)", "np.abs({a})", "np.clip({a}, -0.9, 0.8)",
    "{a}.T", "{a}.ravel()", "{a}.reshape(-1, 2)", "{a}.reshape(2, -1)", "{a}.copy()", "{a}[{index}]", "{a}[{index}]",
    "{a}[{index}]", "{a}[{a} > 0.1]", "{a}.sum({axis})", "{a}.mean({axis}, keepdims=True)", "{a}.max({axis})",
    "np.prod({a}, {axis})", "np.cumsum({a}, {axis})", "np.diff({a}, axis={axis})", "np.roll({a}, 1, {axis})",
    "np.swapaxes({a}, 0, {axis})", "np.flip({a}, {axis})", "np.var({a}, {axis})", "np.diag({a})",
    "np.sort({a}, {axis})",
]  # fmt: skip
BINARY = [
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / (1 + {b} ** 2)", "{a} @ {b}", "np.maximum({a}, {b} + 0.1)",
    "np.where({a} > 0.1, {a}, {b})", "np.concatenate([{a}, {b}], {axis})", "np.stack([{a}, {b}], {axis})",
    "np.outer({a}, {b})", "({a} if x > 0 else {a} * {b})",
]  # fmt: skip
STATEMENTS = [
    "{new} = {a}", "{new} = {a}", "{new} = {a}", "{new} = {old}[{index}]", "{old}[{index}] = {a}",
    "{old}[{index}] += {a}", "{old} *= {a}", "{old}[{index}] -= {old}[{index}]", "{old}[{old} < -0.1] = y",
    "for i in range(2):\n    {old} = {old} * 0.5 + {a}", "if y > 0:\n    {old}[{index}] = {a}",
]  # fmt: skip
INDICES = [":", "1:", ":-1", "::2", "::-1", "2:0:-1", "0", "-1", "n - 2", "None", "...", "k[:2] % 2", "[1, 0]"]


class _Holes(dict):
    def __init__(self, rng, names, depth, **given):
        super().__init__(given)
        self.rng, self.names, self.depth = rng, names, depth

    def __getitem__(self, hole):
        if hole == "index":
            return ", ".join(self.rng.choices(INDICES, k=self.rng.randint(1, 3)))
        return super().__getitem__(hole)

    def __missing__(self, hole):
        rng = self.rng
        if hole == "axis":
            return rng.choice([0, 1, -1])
        if hole == "old" or not self.depth or rng.random() < 0.25:
            return self.setdefault(hole, rng.choice(self.names + ["x"] * (hole == "b")))
        form = rng.choice(rng.choice([UNARY, BINARY]))
        return self.setdefault(hole, f"({form.format_map(_Holes(rng, self.names, self.depth - 1))})")


def program(rng, values, length=7):
    """The body of a function of these values, which returns all its arrays."""
    names, lines = [*"vwmqt"], []
    while len(lines) < length:
        new = f"a{len(lines)}"
        line = rng.choice(STATEMENTS).format_map(_Holes(rng, names, 2, new=new))
        try:
            # Both sides of each branch are translated, so both must make sense.
            for signs in [{"x": -values["x"], "y": -values["y"]}, {}]:
                exec("\n".join([*lines, line]), trial := copy.deepcopy(values) | signs | {"np": np})
        except (ValueError, IndexError, TypeError):
            continue
        own = [*names, *[new] * (new in trial)]
        if all(_is_modest(trial[name]) for name in own):
            names, lines = own, [*lines, line]
    return "\n".join([*lines, f"return {', '.join(names)}"])


def _is_modest(value):
    return isinstance(value, np.ndarray) and value.ndim and 0 < value.size < 100 and bool(np.all(abs(value) < 50))
