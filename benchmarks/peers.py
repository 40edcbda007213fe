"""Calls to the functions of peer_side.py, which run and are timed in the environment of `make peers`."""

import os
import pickle
import subprocess
from functools import cache
from pathlib import Path

import click

HERE = Path(__file__).parent
PYTHON = HERE.parent / ".venv/peers/bin/python"


@cache
def _process():
    if not PYTHON.exists():
        raise click.ClickException("this group needs its peers: run `make peers` first")
    threads = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    command = [PYTHON, HERE / "peer_side.py"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | threads)


def call(name, *arguments, **options):
    """What that function of peer_side.py returns: its result, and the seconds of the part that counts."""
    process = _process()
    pickle.dump((name, arguments, options), process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)
