"""The product's services as real processes."""

import subprocess
import sys
import time
from contextlib import contextmanager

import httpx


def wait_for(condition, seconds=240):
    """The condition's first true value. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value


def answers(url, verify=False):
    try:
        return httpx.get(f"{url}/v1/health", verify=verify, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def service(url, log, *arguments):
    with log.open("a") as file:
        command = [sys.executable, "-m", "nightrounds", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file)
    try:
        wait_for(lambda: process.poll() is not None or answers(url))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        process.wait(60)
