"""What a comparison found: as data, as text and as a folder. `compare --json` prints these fields by their names."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightrounds.spreadsheet import write_csv
from nightrounds_emulator.figures import GROUP_NAMES, Group
from nightrounds_experiments.comparison.splits import FOLDS, Split
from nightrounds_experiments.text_table import aligned, figure

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

HEADINGS = {
    "auc": "AUC",
    "still_adherent_auc": "adherent",
    "early_weeks_auc": "early",
    "average_precision": "AP",
    "brier": "Brier",
    "calibration_error": "cal.",
    "accuracy": "acc.",
    "precision": "prec.",
    "recall": "recall",
    "f1": "F1",
    "gm": "GM",
}
TITLES = {"people": f"Split by person, pooled over {FOLDS} folds", "time": "Split by time, on everyone's later rows"}


@dataclass(frozen=True)
class MethodResult:
    """Means over the seeds. With more than two classes, all but the accuracy are means over the classes too."""

    auc: float | None = None
    still_adherent_auc: float | None = None
    early_weeks_auc: float | None = None
    average_precision: float | None = None
    brier: float | None = None
    calibration_error: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    gm: float | None = None
    leavers: float | None = None
    """Of a session's highest risks among people who are still adherent, how many go on to low adherence."""
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """95%, from resampling people."""
    auc_by_round: Mapping[int, float | None] = field(default_factory=dict)
    calibration: tuple[tuple[float, float, float], ...] = ()
    """For each tenth of the first class's probability: its mean, that class's share, and the share of all rows."""
    updates: int = 0
    fallbacks: int = 0
    """Updates for which SMOTE could not run, so that the device trained on its own rows."""
    note: str | None = None


@dataclass(frozen=True)
class Cost:
    """How far the federated AUC lies below that of the best method that pools the data."""

    against: str
    auc: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        spread = f" (95%: {-self.interval[1]:+.3f} to {-self.interval[0]:+.3f})" if self.interval else ""
        return f"Federated against {self.against}, the best method that pools the data: {-self.auc:+.3f} AUC{spread}."


@dataclass(frozen=True)
class SplitResult:
    measured_on: Group
    people: int
    rows: int
    leavers_by_chance: float | None
    cost: Cost | None
    methods: Mapping[str, MethodResult]


@dataclass(frozen=True, repr=False)
class Comparison:
    data: str
    synthetic: bool
    task: str
    seeds: int
    calls: int
    splits: Mapping[Split, SplitResult]
    skipped: Mapping[Split, str]

    @property
    def methods(self) -> Mapping[str, MethodResult]:
        """Those of the first split: by person, unless a table brings its own split column."""
        return next(iter(self.splits.values())).methods

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def to_json(self) -> dict[str, Any]:
        whole = json.loads(json.dumps(asdict(self)))
        return {**whole, "methods": next(iter(whole["splits"].values()))["methods"]}

    def table(self) -> "pd.DataFrame":
        """One row for each split and method, with each interval in two columns."""
        import pandas as pd

        return pd.DataFrame(self._records()).set_index(["split", "method"])

    def figures(self) -> dict[str, "Figure"]:
        from nightrounds_experiments.comparison.figures import drawn

        return drawn(self)

    def save(self, folder: Path | str) -> None:
        """Writes `compare.csv`, `compare.json` and the figures."""
        folder, records = Path(folder), self._records()
        write_csv(folder / "compare.csv", ["data", *records[0]], ([self.data, *row.values()] for row in records))
        (folder / "compare.json").write_text(json.dumps(self.to_json(), indent=2) + "\n", encoding="utf-8")
        for name, drawing in self.figures().items():
            drawing.savefig(folder / f"compare-{name}.png")

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"split": split, "method": name}
            | {key: getattr(result, key) for key in (*HEADINGS, "leavers", "fallbacks", "note")}
            | {
                f"{key}_{end}": result.intervals.get(key, (None, None))[side]
                for key in HEADINGS
                for side, end in enumerate(("low", "high"))
            }
            for split, found in self.splits.items()
            for name, result in found.methods.items()
        ]

    def _lines(self) -> Iterator[str]:
        yield f"{self.data}, {self.seeds} seed{'s' * (self.seeds > 1)}"
        for split, found in self.splits.items():
            rows = GROUP_NAMES[found.measured_on].lower() if self.task == "dropout" else "held-out rows"
            yield from ("", f"{TITLES[split]}; {rows} ({found.rows:,} rows, {found.people:,} people)")
            yield from self._table(found)
            yield from _remarks(found, self.calls)
        for reason in self.skipped.values():
            yield from ("", reason)
        if self.task == "dropout":
            yield ""
            yield "adherent, early: the AUC among people who are still adherent, and before a window fills."
            yield "AP: average precision for low adherence. cal.: calibration error. From acc. on, high is positive."

    def _table(self, found: SplitResult) -> Iterator[str]:
        results = found.methods
        keys = [key for key in HEADINGS if key != "auc" and any(getattr(r, key) is not None for r in results.values())]
        calls = found.leavers_by_chance is not None
        lines = [["method", "AUC (95%)", *(HEADINGS[key] for key in keys), *[f"top {self.calls}"] * calls]]
        for name, result in results.items():
            ends = result.intervals.get("auc")
            auc = figure(result.auc) + (f" ({ends[0]:.3f}-{ends[1]:.3f})" if ends else "")
            lines.append([name, auc, *(figure(getattr(result, key)) for key in keys)])
            lines[-1] += [figure(result.leavers, 1)] * calls
        return aligned(lines)


def _remarks(found: SplitResult, calls: int) -> Iterator[str]:
    if found.cost:
        yield str(found.cost)
    if found.leavers_by_chance is not None:
        yield (
            f"top {calls}: how many of a session's {calls} highest risks among the still adherent go on to low "
            f"adherence. Chance gives {found.leavers_by_chance:.1f}."
        )
    for name, result in found.methods.items():
        if result.note:
            yield f"{name}: {result.note}"
        if result.fallbacks:
            yield f"{name}: SMOTE could not run for {result.fallbacks:,} of {result.updates:,} updates."
        if result.intervals.get("auc", (0, 1))[1] < 0.5:
            yield f"{name}: the model is upside down, and ranks worse than chance."
