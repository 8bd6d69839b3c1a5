"""What every benchmark shares: the row that it reports, and environments for peers."""

import subprocess
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

BUILD = Path(__file__).parent.parent / "build"


@dataclass(frozen=True)
class Row:
    name: str
    ratio: float
    """Higher is better. Against a stated limit rather than a peer, it is the limit over the measured figure."""
    target: float | None
    figures: dict[str, float] = field(default_factory=dict)
    """The measurements behind the ratio, each named with its unit."""


def measured(benchmark: str) -> list[Row]:
    return import_module(f"benchmarks.{benchmark}").measure()


def peer_python(name: str, *packages: str) -> Path:
    """The Python of an environment that holds only these packages. It is made on first use."""
    folder, wanted = BUILD / "peers" / name, "\n".join(packages)
    python, record = folder / "bin" / "python", folder / "installed.txt"
    if not record.exists() or record.read_text() != wanted:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, str(folder)], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", str(python), *packages], check=True)
        record.write_text(wanted)
    return python
