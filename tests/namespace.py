"""Runs a script where there is no network but loopback, and counts its tries to reach anything else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT, require

# With no route out, the kernel counts each try. A look-up sent to a resolver on loopback counts as `NoPorts`.
SETUP = """
set -euo pipefail
trap 'cat /proc/net/snmp > counters.txt; kill $(jobs -p) 2>/dev/null || true; wait' EXIT
ip link set lo up
"""


def run_offline(script, folder, python=sys.executable):
    """The script's result, and how many packets it tried to send elsewhere."""
    isolate = ["unshare", "--map-root-user", "--net"]
    possible = shutil.which("unshare") and shutil.which("ip") and not subprocess.call([*isolate, "true"])
    require(possible, "network namespaces (unshare and ip)")
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    environment |= {"PATH": path, "REPOSITORY": str(ROOT)}
    command = [*isolate, "bash", "-c", SETUP + script]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    lines = [line.split() for line in (folder / "counters.txt").read_text().splitlines()]
    pairs = zip(lines[::2], lines[1::2], strict=True)
    counters = {names[0] + name: value for names, values in pairs for name, value in zip(names, values, strict=True)}
    assert int(counters["Tcp:ActiveOpens"]) > 0  # these are the counters of the namespace that did the work
    return result, int(counters["Ip:OutNoRoutes"]) + int(counters["Udp:NoPorts"])
