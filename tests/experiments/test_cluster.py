"""The commands on a real Dask scheduler with two workers, against the local default."""

import json

import pytest

from nightrounds import synthetic
from tests.conftest import real_data
from tests.namespace import namespace

pytestmark = pytest.mark.slow

SCHEDULER = "tcp://127.0.0.1:8786"
WATCHED_COMMAND = """
import sys
from nightrounds.cli import main

def note(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple) and arguments[1][1]:
        print(event, *arguments[1][:2], file=sys.stderr)

sys.addaudithook(note)
main()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with namespace(tmp_path_factory.mktemp("cluster")) as inside:
        synthetic.write_log(synthetic.cohort(0, 120, weeks=14, adherence=0.5), inside.folder / "log.csv")
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        inside.start("scheduler", "dask", "scheduler", *quiet)
        inside.await_port(8786)
        for number in range(2):
            inside.start(f"worker-{number}", "dask", "worker", SCHEDULER, "--nthreads", 1, "--no-nanny", *quiet)
        yield inside


def both_ways(cluster, *arguments):
    local = cluster.run("nightrounds", *arguments, "--json", "--fresh")
    remote = cluster.run("python", "-c", WATCHED_COMMAND, *arguments, "--json", "--fresh", "--scheduler", SCHEDULER)
    assert (local.returncode, remote.returncode) == (0, 0), local.stderr + remote.stderr
    sockets = {line for line in remote.stderr.splitlines() if line.startswith("socket.")}
    assert sockets == {"socket.connect 127.0.0.1 8786"}
    return json.loads(local.stdout), json.loads(remote.stdout)


def test_reproduce_dropout_gives_the_same_table(cluster):
    local, remote = both_ways(cluster, "reproduce", "dropout", "log.csv", "--seeds", 1)
    assert remote == local


def test_reproduce_stress_gives_the_same_table(cluster):
    local, remote = both_ways(cluster, "reproduce", "stress", real_data("wesad/features.csv"), "--seeds", 1)
    assert remote == local


def test_compare_gives_the_same_figures(cluster):
    local, remote = both_ways(cluster, "compare", "log.csv", "--split", "people")
    assert remote["methods"] == local["methods"]


def test_sweep_gives_the_same_trials(cluster):
    arguments = ["--phones", "60,70", "--seeds", 1, "--nights", 2, "--vary", "study.rounds.train=2"]
    local, remote = both_ways(cluster, "sweep", "log.csv", *arguments)
    assert all(row["mean"]["rounds"] == 2 for row in local["rows"])
    assert remote == local


def test_tls_without_certificates_says_where_they_go(cluster):
    done = cluster.run("nightrounds", "sweep", "log.csv", "--fresh", "--scheduler", "tls://127.0.0.1:8799")
    assert done.returncode == 2
    assert "needs certificates under `distributed.comm.tls`" in done.stderr


def test_a_scheduler_that_is_not_there_is_a_plain_error(cluster):
    done = cluster.run("nightrounds", "sweep", "log.csv", "--fresh", "--scheduler", "127.0.0.1:8799")
    assert done.returncode == 1
    assert "Cannot reach the Dask scheduler at 127.0.0.1:8799" in done.stderr
    assert "Traceback" not in done.stderr
