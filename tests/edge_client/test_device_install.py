import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT
from tests.edge_client.machine import Machine, released


@pytest.mark.slow
def test_the_base_install_is_light_runs_a_device_and_names_missing_extras(tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PIP_NO_COMPILE": "0"}
    subprocess.run([ROOT / "edge_client/raspberry_pi/install.sh", tmp_path / "opt"], env=os.environ | path, check=True)
    installed = {found.name.split("-")[0].lower() for found in tmp_path.glob("opt/lib/*/site-packages/*.dist-info")}
    assert {"nightrounds", "ai_edge_litert"} <= installed
    assert not installed & {"tensorflow", "keras", "flwr", "grpcio", "pandas", "scikit_learn", "polars", "fastapi"}

    def nightrounds(*arguments):
        command = [tmp_path / "opt/bin/nightrounds", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    with released(tmp_path) as rig:
        pi = Machine(rig)
        expected = pi.enrolled().risk().risk
        rig.enrol(2)
        pi.supply_conditions()
        assert nightrounds("device", "run", "--once", "--dir", "pi").stdout == "Contributed.\n"
        assert json.loads(nightrounds("device", "risk", "--dir", "pi", "--json").stdout)["risk"] == pytest.approx(
            expected
        )
    assert "import" in nightrounds("device", "--help").stdout
    (tmp_path / "log.csv").write_text("participant,date\na,2024-01-01\n")
    for extra, *arguments in [
        ("logs", "device", "import", "log.csv", "--dir", "pi"),
        ("logs", "inspect", "log.csv"),
        ("server", "serve"),
        ("trial", "trial", "--out", "out"),
        ("experiments", "compare", "log.csv"),
    ]:
        refused = nightrounds(*arguments)
        assert (refused.returncode, f"needs the `{extra}` extra" in refused.stderr) == (2, True), refused.stderr


@pytest.mark.parametrize(
    ("machine", "interpreter"),
    [("aarch64", "ai-edge-litert"), ("armv7l", "tflite-runtime"), ("armv8l", "tflite-runtime")],
)
def test_each_kind_of_pi_asks_for_one_interpreter(machine, interpreter):
    listed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"])
    wanted = {each.name for each in listed if not each.marker or each.marker.evaluate({"platform_machine": machine})}
    assert wanted & {"ai-edge-litert", "tflite-runtime"} == {interpreter}
