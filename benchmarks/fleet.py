"""Whole trials through the command, against their stated limits: the default one, and a week of 10,000 phones."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from nightrounds.study import load_study
from nightrounds_export.export import export_bundle

DEFAULT_SECONDS, WEEK_SECONDS, WEEK_MEGABYTES = 60, 600, 2000


def trial(*options: object) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "nightrounds", "trial", "--out", folder, *map(str, options)]
        began, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss * 1024 / 1e6}


def measure() -> list[Row]:
    export_bundle(load_study())  # so that every run below is a second run
    default = trial()
    small, large = (trial("--phones", phones, "--nights", 7) for phones in (1000, 10_000))
    both = {"seconds_1000": small["seconds"], "seconds_10000": large["seconds"]}
    return [
        Row("default trial: a minute over its time", DEFAULT_SECONDS / default["seconds"], 1, default),
        Row("10,000 phones for a week: 10 minutes over its time", WEEK_SECONDS / large["seconds"], 1, large),
        Row("10,000 phones for a week: 2 GB over its peak memory", WEEK_MEGABYTES / large["peak_mb"], 1, large),
        Row("ten times the phones: 10 over the growth in time", 10 * small["seconds"] / large["seconds"], 0.9, both),
    ]
