"""What the benchmarks share: timing, peak memory, and running a peer in a process of its own."""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent


def rscript():
    """R's executable, from LMPY_RSCRIPT or the PATH; or None."""
    return os.environ.get("LMPY_RSCRIPT") or shutil.which("Rscript")


def solar_file():
    path = Path(os.environ.get("LMPY_DATA", "")) / "solarAU.csv"
    return path if path.exists() else None


def _status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def peak_memory():
    """The most resident memory that this process has had, in bytes. It needs Linux."""
    return _status("VmHWM") if sys.platform == "linux" else float("nan")


def reset_peak_memory():
    """Start the peak again from the present resident memory, and return that."""
    if sys.platform != "linux":
        return float("nan")
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(work, budget=2.0, least=5):
    """The first call's time and extra memory, and the median time of the later calls."""
    before = reset_peak_memory()
    first = seconds(work)
    memory = peak_memory() - before
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < 2000):
        times.append(seconds(work))
    return {"first": first, "median": statistics.median(times), "memory": memory}


def in_process(*command):
    """Run a command, and read the JSON on its last line; or None if it says that it is not installed."""
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def in_python(script, *arguments):
    return in_process(sys.executable, script, *arguments)


def in_r(*arguments):
    return in_process(rscript(), HERE / "peers.R", *arguments) if rscript() else None


def write_for_r(frame, folder):
    """Columns as raw doubles, which R reads quickly and exactly, with the factors' levels in a list."""
    folder.mkdir(exist_ok=True)
    layout = []
    for j, (name, column) in enumerate(frame.items()):
        levels = list(column.cat.categories) if column.dtype == "category" else []
        (column.cat.codes + 1 if levels else column).to_numpy(float).tofile(folder / f"{j}.bin")
        layout.append("\t".join([name, *levels]))
    (folder / "layout.txt").write_text("\n".join(layout) + "\n")


def machine():
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
