"""`nox -s bench`, or `nox -s bench -- speed` for one part."""

import os
import platform
import subprocess
import sys

PARTS = (
    "speed",
    "pairs",
    "large_pairs",
    "files",
    "streams",
    "translation",
    "from_keras",
    "real_size",
    "long_audio",
    "commands",
    "long_search",
    "slips",
    "translated_slips",
    "repeated_slips",
    "pretrained",
)

if __name__ == "__main__":
    parts = sys.argv[1:] or PARTS
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"no such part: {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    # A process for each, so that none inherits another's threads, caches or memory.
    for part in parts:
        subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
