"""The report: one self-contained HTML file, for one trial or for several side by side."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nightrounds_emulator.figures import CLOSE_ENOUGH, GROUP_NAMES, Figures
from nightrounds_emulator.report import charts, wording
from nightrounds_emulator.report.conclusion import conclusion, setting


def report_html(trials: Sequence[Figures]) -> str:
    """Each number's element names its place in the JSON, so that the two can be checked against each other."""
    plain = [asdict(found) for found in trials]

    def value(trial: int, path: str) -> Any:
        found: Any = plain[trial]
        for key in path.split("."):
            found = found[int(key) if key.isdigit() else key]
        return found

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.globals.update(value=value, charts=charts, wording=wording, conclusion=conclusion, setting=setting)
    return pages.get_template("report.html").render(trials=trials, groups=GROUP_NAMES, close_enough=CLOSE_ENOUGH)
