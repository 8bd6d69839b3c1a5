import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("NIGHTROUNDS_TEST_DATA", ROOT.parent / "shared" / "data"))

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ.setdefault("NIGHTROUNDS_CACHE", str(ROOT / "build" / "cache"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def require(present, what):
    """Skips a test whose tools or data are absent, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def real_data(name):
    require((DATA / name).exists(), f"{name} in the folder named by NIGHTROUNDS_TEST_DATA (see docs/data.md)")
    return DATA / name


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "nightrounds", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
