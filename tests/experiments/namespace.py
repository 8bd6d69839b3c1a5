"""A network namespace that has only loopback, so that Dask and Flower can reach nothing but each other."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.harness import offline
from tests.conftest import require

AWAIT_PORT = """
import socket, sys, time
for _ in range(1200):
    if not socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))):
        sys.exit()
    time.sleep(0.1)
sys.exit("Nothing listens.")
"""


class Namespace:
    def __init__(self, holder, folder, environment):
        self.folder, self.started = folder, []
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": programs, **environment}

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
