"""The figures as tables and as a plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from page import markdown
from systems import Cost
from tasks import MAIN

Costs = dict[str, dict[str, Cost]]  # By task, then by system.


def figure(value: float) -> str:
    return (
        f"{value:,.0f}"
        if value >= 100
        else f"{value:#.3g}"
        if value >= 1
        else f"{value:.2f}"
        if value >= 0.1
        else f"{value:.3f}"
    )


def cells(costs: dict[str, Cost], systems: Sequence[str], field: str, scale: float = 1) -> list[str]:
    return [figure(getattr(costs[system], field) * scale) if system in costs else "–" for system in systems]


def ratio(costs: dict[str, Cost], ours: str) -> float:
    """Against the best peer. C with -ffast-math is a peer only of Nablam with --fast-math."""
    rivals = [s for s in costs if not s.startswith("Nablam") and (s != "C fast" or ours == "Nablam fast")]
    return costs[ours].seconds / min(costs[rival].seconds for rival in rivals)


def times(costs: Costs, systems: Sequence[str]) -> str:
    systems = [system for system in systems if any(system in own for own in costs.values())]
    ours = [system for system in systems if system.startswith("Nablam")]
    rows = [["ms", *systems, *[f"{system} / best peer" for system in ours]]]
    rows += [
        [t, *cells(own, systems, "seconds", 1000), *[figure(ratio(own, s)) for s in ours]] for t, own in costs.items()
    ]
    means = [f"**{figure(geometric_mean(ratio(own, system) for own in costs.values()))}**" for system in ours]
    return markdown([*rows, ["geometric mean", *[""] * len(systems), *means]])


def resources(costs: Costs, systems: Sequence[str]) -> str:
    held = [system for system in systems if not system.endswith("fast")]
    compiled = [system for system in systems if system in ("Nablam", "JAX")]
    rows = [["", *[f"{s}, MiB" for s in held], *[f"{s}, s to compile" for s in compiled]]]
    rows += [[t, *cells(own, held, "mebibytes"), *cells(own, compiled, "compiling")] for t, own in costs.items()]
    return markdown(rows)


def tables(functions: Costs, derivatives: Costs, systems: Sequence[str]) -> str:
    main = {task: own for task, own in derivatives.items() if task in MAIN}
    others = {task: own for task, own in derivatives.items() if task not in MAIN}
    sections = [
        ("Derivatives", times, main),
        ("Derivatives at other sizes, and from Python", times, others),
        ("Functions", times, functions),
        ("Memory and compile time of the derivatives", resources, main),
    ]
    return "\n\n".join(f"### {title}\n\n{table(costs, systems)}" for title, table, costs in sections if costs)


def plot(functions: Costs, derivatives: Costs, systems: Sequence[str], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    picture, tasks = Figure(figsize=(9, 5), layout="constrained"), list(MAIN)
    panels = picture.subplots(1, 2, sharex=True, sharey=True)
    for axes, title, costs in zip(panels, ["Functions", "Derivatives"], [functions, derivatives], strict=True):
        axes.axvline(1, color="grey", linewidth=1)
        for system, marker in zip([system for system in systems if system != "C"], "oD+^sx", strict=False):
            have = [task for task in tasks if system in costs.get(task, ())]
            ratios = [costs[task][system].seconds / costs[task]["C"].seconds for task in have]
            axes.plot(ratios, [tasks.index(task) for task in have], marker, label=system, alpha=0.85)
        axes.set(title=title, xscale="log", xlabel="time relative to C (left is faster)")
        axes.set_yticks(range(len(tasks)), tasks)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.grid(alpha=0.25)
    panels[0].invert_yaxis()
    picture.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nablam"}):
        picture.savefig(path, metadata={"Date": None})
