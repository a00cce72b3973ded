"""The figures as tables and as a plot."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from systems import Cost

Costs = dict[str, dict[str, Cost]]  # By task, then by system.


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:.2f}"


def markdown(rows: Iterable[Sequence[str]]) -> str:
    headings, *body = rows
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *body])


def cells(costs: dict[str, Cost], systems: Sequence[str], field: str, scale: float = 1) -> list[str]:
    return [figure(getattr(costs[system], field) * scale) if system in costs else "–" for system in systems]


def times(costs: Costs, systems: Sequence[str], rivals: Sequence[str], heading: str) -> str:
    rows, ratios = [["ms", *systems, heading]], []
    for task, own in costs.items():
        ratios.append(own["Nablam"].seconds / min(own[rival].seconds for rival in rivals if rival in own))
        rows.append([task, *cells(own, systems, "seconds", 1000), figure(ratios[-1])])
    mean = [["geometric mean", *[""] * len(systems), f"**{figure(geometric_mean(ratios))}**"]] if ratios else []
    return markdown([*rows, *mean])


def tables(functions: Costs, derivatives: Costs, systems: Sequence[str]) -> str:
    compiled = [system for system in systems if system in ("Nablam", "JAX")]
    others = [["", *[f"{s}, MiB" for s in systems], *[f"{s}, s to compile" for s in compiled]]]
    others += [
        [t, *cells(own, systems, "mebibytes"), *cells(own, compiled, "compiling")] for t, own in derivatives.items()
    ]
    return "\n\n".join(
        [
            *["### Functions", times(functions, systems, ["C"], "Nablam / C")],
            *["### Derivatives", times(derivatives, systems, systems[1:], "Nablam / best peer")],
            *["### Memory and compile time of the derivatives", markdown(others)],
        ]
    )


def plot(functions: Costs, derivatives: Costs, systems: Sequence[str], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    picture, tasks = Figure(figsize=(9, 5), layout="constrained"), list(derivatives)
    panels = picture.subplots(1, 2, sharex=True, sharey=True)
    for axes, title, costs in zip(panels, ["Functions", "Derivatives"], [functions, derivatives], strict=True):
        axes.axvline(1, color="grey", linewidth=1)
        for system, marker in zip([system for system in systems if system != "C"], "o^s", strict=False):
            have = [task for task in costs if system in costs[task]]
            ratios = [costs[task][system].seconds / costs[task]["C"].seconds for task in have]
            axes.plot(ratios, [tasks.index(task) for task in have], marker, label=system, alpha=0.85)
        axes.set(title=title, xscale="log", xlabel="time relative to C (left is faster)")
        axes.set_yticks(range(len(tasks)), tasks)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.grid(alpha=0.25)
    panels[0].invert_yaxis()
    picture.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nablam"}):
        picture.savefig(path, metadata={"Date": None})
