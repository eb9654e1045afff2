"""Signals and a full disk, while a command writes."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import RECORDINGS, python

from layerparity.twins.converting import FORMATS

CONVERT = ["convert", str(RECORDINGS / "parakeet" / "model"), "--force", "--no-verify"]

# The signal comes right after a real step, inside code that swallows every exception.
SIGNALLED = """
import pathlib, signal, sys
from layerparity.cli import main

step, number = sys.argv.pop(1), int(sys.argv.pop(1))
signal.signal(number, getattr(signal, sys.argv.pop(1)))
real = getattr(pathlib.Path, step)

def signalled(*arguments, **options):
    real(*arguments, **options)
    try:
        signal.raise_signal(number)
    except BaseException:
        pass

setattr(pathlib.Path, step, signalled)
status = main()
signal.raise_signal(number)
sys.exit(status)
"""


@pytest.mark.parametrize(
    ("step", "number", "before", "status"),
    [
        ("write_bytes", signal.SIGINT, "default_int_handler", 130),
        ("write_bytes", signal.SIGTERM, "SIG_DFL", 143),
        ("mkdir", signal.SIGHUP, "SIG_DFL", 129),
        ("write_bytes", signal.SIGHUP, "SIG_IGN", 0),
        ("replace", signal.SIGTERM, "SIG_DFL", 0),
    ],
)
def test_the_status_tells_whether_it_wrote(step, number, before, status, tmp_path):
    (old := tmp_path / "out.safetensors").write_text("old")
    done = python("-c", SIGNALLED, step, int(number), before, *CONVERT, old)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, bool(status)), done.stderr
    assert list(tmp_path.iterdir()) == [old] and (old.read_bytes() == b"old") == bool(status)


# A limit on the size of files stands in for the disk.
FULL_DISK = """
import resource, sys
from layerparity.cli import main

sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name in {formats}:
    destination = "out" if name == "savedmodel" else f"out.{{name}}"
    print("status", main([*{convert}, destination, "--format", name]))
"""


@pytest.mark.thorough
def test_a_full_disk_in_every_format(tmp_path):
    names = {"out" if name == "savedmodel" else f"out.{name}" for name in FORMATS}
    for name in names:
        (tmp_path / name).write_text("old")
    done = python("-c", FULL_DISK.format(formats=list(FORMATS), convert=CONVERT), cwd=tmp_path)
    assert done.stdout.count("status 2") == len(FORMATS), done.stderr
    lines = done.stderr.splitlines()
    assert ["free some space" in line for line in lines] == [True] * len(FORMATS), done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "old"
    )


BUSY = """
import os, signal, subprocess, sys, tempfile
tempfile.mkdtemp()
waiting = [sys.executable, "-c", "import signal; signal.pause()"]
child = subprocess.Popen(waiting, start_new_session=True)
print(os.getpid(), child.pid, flush=True)
signal.pause()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "words",
    [
        ["check", "busy.py:pair"],
        ["translate", "busy.py:build", "out"],
        ["record", "busy.py:build", "out.safetensors"],
        ["record", "busy.py:build", "out.safetensors", "--python", sys.executable],
    ],
    ids=["check", "translate", "record", "record elsewhere"],
)
def test_a_stopped_command_leaves_no_draft_folder_or_process(words, number, tmp_path):
    (tmp_path / "busy.py").write_text(BUSY)
    with subprocess.Popen(
        [sys.executable, "-B", "-m", "layerparity", *words],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        processes = [psutil.Process(int(pid)) for pid in command.stdout.readline().split()]
        command.send_signal(number)
    assert command.returncode == 128 + number
    assert [path.name for path in tmp_path.iterdir()] == ["busy.py"]
    running = [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert len(processes) == 2 and not running
