"""Runs a command as a whole process, and takes its time and peak memory."""

import statistics
import subprocess
import sys
from typing import NamedTuple

from tabulate import tabulate

FIR = [sys.executable, "-m", "fir"]
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_STOPWATCH = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command, runs=1, before_each=lambda: None):
    """The median time and the highest peak of memory over the runs."""
    costs = []
    for _ in range(runs):
        before_each()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def empty(folder):
    for file in folder.iterdir():
        file.unlink()


def print_table(headings, rows, formats=".2f"):
    """As Markdown. `formats` is for the floats: one for all columns, or one for each."""
    print(tabulate(rows, headings, "github", floatfmt=formats), flush=True)
