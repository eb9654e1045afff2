"""Medians of interleaved runs, and the cost of a whole process."""

import ctypes
import gc
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(*functions, repeats=15, warm_ups=2):
    """In turns, so that a busy moment on the machine slows all alike."""
    rounds = [[seconds(function) for function in functions] for _ in range(warm_ups + repeats)]
    return [statistics.median(column) for column in zip(*rounds[warm_ups:], strict=True)]


def python(*arguments):
    """Run to the end. Gives the peak memory of the process, or of its largest child, in MB."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return megabytes(usage)


def megabytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def peak_growth(function):
    """How far this process's memory rises, at most, while `function` runs. In MB; Linux only."""

    def reading(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = reading("VmRSS")
    function()
    return (reading("VmHWM") - before) / 1e6


def show(measure, figure, target=""):
    print(f"{measure:<46}{figure:<52}{target}".rstrip(), flush=True)
