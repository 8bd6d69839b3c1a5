"""A comparison's figures. Each has one panel for each split."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nightrounds.logs.charts import COLOURS
from nightrounds_experiments.comparison.result import Comparison, SplitResult

LINES = {
    "federated": COLOURS[1],
    "paper": COLOURS[0],
    "cross_silo": COLOURS[2],
    "centralised": COLOURS[3],
    "boosting": COLOURS[4],
}
LEAST_SHARE = 0.002
"""A calibration point with less of the rows is mostly chance."""


def drawn(comparison: Comparison) -> dict[str, Figure]:
    first = "risk" if comparison.task == "dropout" else "probability of the first class"
    return {
        "auc": _figure(comparison, "AUC, with 95% intervals over people", _aucs),
        "calibration": _figure(comparison, f"Calibration of the {first}", _calibration),
        "rounds": _figure(comparison, "AUC after each round", _rounds),
    }


def _figure(comparison: Comparison, title: str, draw: Callable[[Axes, SplitResult], None]) -> Figure:
    count = len(comparison.splits)
    figure = Figure(figsize=(2 + 4 * count, 4.2), dpi=150, layout="constrained")
    figure.suptitle(f"{title}: {comparison.data}", x=0.01, ha="left", parse_math=False)
    for axes, (split, found) in zip(
        figure.subplots(1, count, squeeze=False)[0], comparison.splits.items(), strict=True
    ):
        axes.set_title("Split by person" if split == "people" else "Split by time", loc="left", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, found)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False)
    return figure


def _aucs(axes: Axes, found: SplitResult) -> None:
    for place, (name, result) in enumerate(found.methods.items()):
        colour = LINES["federated"] if name == "federated" else "#555555"
        if result.auc is not None:
            axes.plot(result.intervals.get("auc", ()), [place] * len(result.intervals.get("auc", ())), color=colour)
            axes.plot(result.auc, place, "o", color=colour, markersize=4)
            axes.annotate(
                f"{result.auc:.3f}", (result.auc, place), (0, 4), textcoords="offset points", ha="center", size="small"
            )
    axes.set_yticks(range(len(found.methods)), list(found.methods))
    axes.set(xlabel="AUC", ylim=(len(found.methods) - 0.5, -0.7))
    axes.grid(axis="x", color="#e5e5e5")


def _calibration(axes: Axes, found: SplitResult) -> None:
    axes.plot((0, 1), (0, 1), color="#bbbbbb", linestyle="--")
    for name, colour in LINES.items():
        if name in found.methods:
            points = [point[:2] for point in found.methods[name].calibration if point[2] >= LEAST_SHARE]
            axes.plot(*zip(*points, strict=True), marker=".", color=colour, label=name)
    axes.set(xlabel="Predicted", ylabel="Observed")


def _rounds(axes: Axes, found: SplitResult) -> None:
    for name, result in found.methods.items():
        if curve := {number: auc for number, auc in result.auc_by_round.items() if auc is not None}:
            axes.plot(list(curve), list(curve.values()), marker=".", color=LINES[name], label=name)
    for name, style in (("rule", ":"), (found.cost.against if found.cost else "", "--")):
        if name in found.methods and (level := found.methods[name].auc) is not None:
            axes.axhline(level, color="#555555", linestyle=style, linewidth=1, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Training rounds", ylabel="AUC")
