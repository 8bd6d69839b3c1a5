"""A network namespace that has only loopback, so that what runs in it can reach nothing else."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.conftest import ROOT, require

AWAIT_PORT = """
import socket, sys, time
for _ in range(1200):
    if not socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))):
        sys.exit()
    time.sleep(0.1)
sys.exit("Nothing listens.")
"""
# With no route out, the kernel counts each try. A look-up sent to a resolver on loopback counts as `NoPorts`.
TRIES_ELSEWHERE = ("Ip:OutNoRoutes", "Udp:NoPorts")
STRICTLY = """
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
"""


def offline(*command):
    """The command, to run in a namespace of its own."""
    inside = 'ip link set lo up && exec "$@"'
    return ["unshare", "--map-root-user", "--net", "sh", "-c", inside, "sh", *map(str, command)]


class Namespace:
    def __init__(self, holder, folder, environment):
        self.folder, self.started = folder, []
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # Whether Flower calls home is for the caller, or the code under test, to say.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
        self.environment = {**inherited, "PATH": programs, **environment}

    def start(self, name, *command):
        """In the background, with its output in `name`.log."""
        with (self.folder / f"{name}.log").open("w") as log:
            self.started.append(self._process(command, stdout=log, stderr=log))
        return self.started[-1]

    def run(self, *command):
        self.started.append(process := self._process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        out, errors = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, out, errors)

    def await_port(self, port):
        assert self.run("python", "-c", AWAIT_PORT, port).returncode == 0

    def counters(self):
        lines = [line.split() for line in self.run("cat", "/proc/net/snmp").stdout.splitlines()]
        pairs = zip(lines[::2], lines[1::2], strict=True)
        return {
            kind + name: int(value)
            for (kind, *names), (_, *values) in pairs
            for name, value in zip(names, values, strict=True)
        }

    def _process(self, command, **streams):
        words = [*self.enter, *map(str, command)]
        return subprocess.Popen(words, cwd=self.folder, env=self.environment, text=True, **streams)


@contextmanager
def namespace(folder, **environment):
    require(all(map(shutil.which, ("unshare", "nsenter", "ip"))), "unshare, nsenter and ip")
    command = offline("cat")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
        with suppress(BrokenPipeError):
            holder.stdin.write(b"\n")
        require(holder.stdout.readline(), "permission to make a network namespace")
        inside = Namespace(holder, folder, environment)
        try:
            yield inside
        finally:
            running = [psutil.Process(each.pid) for each in inside.started if each.poll() is None]
            for process in [each for parent in running for each in (parent, *parent.children(recursive=True))]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            for process in inside.started:
                process.wait()


def run_offline(script, folder, python=sys.executable):
    """The script's result, and how many packets it tried to send elsewhere."""
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    with namespace(folder, PATH=path, REPOSITORY=str(ROOT)) as inside:
        result = inside.run("bash", "-c", STRICTLY + script)
        counters = inside.counters()
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    assert counters["Tcp:ActiveOpens"] > 0  # these are the counters of the namespace that did the work
    return result, sum(counters[name] for name in TRIES_ELSEWHERE)
