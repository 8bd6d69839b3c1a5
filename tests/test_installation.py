import json
import platform
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from packaging.specifiers import SpecifierSet

from tests.conftest import ROOT, require
from tests.namespace import run_offline

UV = [sys.executable, "-m", "uv", "--quiet"]
SERVE = """
nightrounds init study
nightrounds serve study --bundle "$BUNDLE" &
curl --silent --fail --retry 100 --retry-delay 1 --retry-connrefused http://127.0.0.1:8700/v1/health/ready
nightrounds status study --json > status.json
nightrounds export --study study/study.toml --out bundle 2> export.txt || echo $? >> export.txt
"""


def installed(folder, requirement):
    subprocess.run([*UV, "venv", "--python", sys.executable, folder / "venv"], check=True)
    python = folder / "venv/bin/python"
    subprocess.run([*UV, "pip", "install", "--python", python, "-c", ROOT / "constraints.txt", requirement], check=True)
    return python


def wheel(folder):
    subprocess.run([*UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT], check=True)  # from the sdist
    return next(folder.glob("*.whl")).as_uri()


def repository(_):
    require((ROOT / ".git").exists(), "a git clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, repository])
def test_a_trial_runs_from_a_new_environment_and_contacts_nothing_else(tmp_path, source):
    python = installed(tmp_path, f"nightrounds[trial] @ {source(tmp_path)}")
    # The wheel's run also exports its own graph, so that TensorFlow is watched too.
    cache = "export NIGHTROUNDS_CACHE=$PWD/cache\n" if source is wheel else ""
    script = cache + "nightrounds trial --phones 40 --out trial --json > trial.json"
    _, sent_elsewhere = run_offline(script, tmp_path, python)
    report = json.loads((tmp_path / "trial.json").read_text())
    assert report["rounds"] >= 20
    assert report["auc"] > 0.7
    assert (tmp_path / "trial/report.html").exists()
    assert sent_elsewhere == 0


@pytest.mark.slow
def test_the_server_extra_serves_a_bundle_from_elsewhere_without_tensorflow(tmp_path):
    from nightrounds.study import load_study
    from nightrounds_export.export import export_bundle

    python = installed(tmp_path, f"nightrounds[server] @ {wheel(tmp_path)}")
    export_bundle(load_study()).save(tmp_path / "exported")
    run_offline("BUNDLE=exported\nexport NIGHTROUNDS_CACHE=$PWD/cache" + SERVE, tmp_path, python)
    assert json.loads((tmp_path / "status.json").read_text())["state"] == "enrolling"
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/tensorflow"))
    message, status = (tmp_path / "export.txt").read_text().splitlines()
    assert "`export` extra" in message
    assert status == "2"


def test_pip_would_accept_each_pinned_package_on_this_python():
    """uv, which installed them, ignores an upper bound on Python. The README's pip command does not."""
    bounds = {each.name: SpecifierSet(each.metadata.get("Requires-Python", "")) for each in distributions()}
    assert [name for name, bound in bounds.items() if platform.python_version() not in bound] == []
