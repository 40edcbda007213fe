"""Commands run in fresh folders, with their wall time and the peak memory of their largest process."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import psutil

from asvfi import storage

BIN = Path(sys.executable).parent
RUN = [BIN / "asvfi", "run", "config.yaml", "--cores", "2"]
_SCRATCH = TemporaryDirectory(prefix="asvfi-bench-")


@dataclass(frozen=True)
class Finished:
    folder: Path
    seconds: float
    peak_bytes: int
    output: str

    @property
    def results(self):
        """The folder of the one experiment that was run."""
        return next(self.folder.glob("results/*/report.html")).parent

    def read(self, name):
        return storage.read(self.results / name)


def unlike(sectors):
    """The settings of a growth model whose sectors differ, so that no smaller economy stands in for it."""
    return {"sectors": sectors, "parameters": {"productivity": [0.9 + 0.2 * n / sectors for n in range(sectors)]}}


def fresh_folder():
    return Path(mkdtemp(dir=_SCRATCH.name))


def _largest_process(process):
    """Sampled often at first, to catch a short command, then seldom, to leave the cores to it."""
    peak, pause = 0, 0.005
    while process.returncode is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, *(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
        time.sleep(pause := min(1.2 * pause, 0.1))
    return peak


def execute(command, folder):
    began = time.perf_counter()
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with ThreadPoolExecutor(1) as watcher, process:
        peak = watcher.submit(_largest_process, process)
        output = process.communicate()[0]
        seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} ended with status {process.returncode}:\n{output}")
    return Finished(folder, seconds, peak.result(), output)


@cache
def workflow_from(text):
    """`asvfi run` on two cores, of the config with this text. Groups that ask for the same config share the run."""
    folder = fresh_folder()
    (folder / "config.yaml").write_text(text)
    return execute(RUN, folder)


def workflow(**config):
    return workflow_from(json.dumps(config))
