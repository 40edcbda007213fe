"""The process in which a user's function runs: `python -m asvfi.study.host CONNECTION LIFELINE SCRATCH`.

It first gets a `Setup` and answers when the file is imported. Then it answers each point, with the folder in which to
keep that run's files, by an array or a message. `asvfi.study.simulator` is the other end.
"""

import faulthandler
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from asvfi.errors import InputError


class Setup(NamedTuple):
    file: Path
    function: str
    outputs: list[str]
    inputs: int
    supplies_gradients: bool
    shared: Path


def _guard(lifeline: int, host: int, scratch: str) -> NoReturn:
    """The lifeline closes when the rank ends or gives up on a run, however it does. Nothing may outlive that."""
    os.read(lifeline, 1)
    import psutil

    with suppress(psutil.Error):
        family = psutil.Process(host)
        family.suspend()
        for process in [*family.children(recursive=True), family]:  # some may have left the process group
            if process.pid != os.getpid():
                with suppress(psutil.Error):
                    process.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _imported(file: Path) -> Any:
    """The file as a module that has its own name, by which `multiprocessing` finds its functions."""
    name = file.stem if file.stem not in sys.modules and "." not in file.stem else "asvfi_function"
    spec = spec_from_file_location(name, file.with_suffix(".py"))
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    return module


def _parsed(returned: Any, setup: Setup) -> Any:
    """(outputs, 1), or (outputs, 1 + inputs) with gradients. Every run would repeat a wrong form, so it is refused."""
    import numpy as np

    names, outputs = setup.outputs, len(setup.outputs)

    def numbers(part: Any, width: int) -> np.ndarray:
        array = np.array([part[name] for name in names] if isinstance(part, Mapping) else part, dtype=float)
        if array.ndim == 2 and outputs > 1 and width > 1 and array.shape != (outputs, width):
            raise ValueError(f"its gradients have shape {array.shape}")
        return array.reshape(outputs, width)

    try:
        if not setup.supplies_gradients:
            return numbers(returned, 1)
        values, slopes = returned
        return np.hstack([numbers(values, 1), numbers(slopes, setup.inputs)])
    except (KeyError, TypeError, ValueError) as error:
        wanted = f"{outputs} number(s), for the outputs {', '.join(names[:8])}{', ...' * (outputs > 8)}"
        if setup.supplies_gradients:
            wanted = f"a pair: {wanted}, and gradients of shape {(outputs, setup.inputs)}"
        raise InputError(
            f"{setup.file}:{setup.function} must return {wanted}, but returned {repr(returned)[:200]}. "
            "Name every output under `outputs`; a function that returns its gradient needs `gradients: supplied`."
        ) from error


def _serve(connection: Connection, scratch: Path) -> NoReturn:
    from asvfi.reads import Watcher
    from asvfi.study.workspace import Workspace
    from asvfi.user_code import blaming

    setup = Setup(*connection.recv())
    watcher = Watcher(setup.file.parent)
    sys.path.insert(0, str(setup.file.parent))
    with blaming(f"{setup.file} failed when it was imported", setup.file), watcher:
        function: Callable[[Any], Any] = getattr(_imported(setup.file), setup.function)
    workspace = Workspace(Path.cwd(), scratch.resolve(), setup.shared)
    connection.send(None)
    while True:
        point, keep = connection.recv()
        workspace.enter()
        try:
            with watcher:
                returned = function(point)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            answer = f"{type(error).__name__}: {error}"[:500]
        else:
            answer = _parsed(returned, setup)
        if workspace.leave(keep):
            (keep / "asvfi_point.txt").write_text(" ".join(map(repr, point.tolist())) + "\n")
        connection.send(answer)


def main() -> None:
    channel, lifeline, host = int(sys.argv[1]), int(sys.argv[2]), os.getpid()
    if os.fork() == 0:
        os.close(channel)
        _guard(lifeline, host, sys.argv[3])
    os.close(lifeline)
    os.set_inheritable(channel, False)
    faulthandler.enable()
    connection = Connection(channel)
    with suppress(EOFError):
        try:
            _serve(connection, Path(sys.argv[3]))
        except InputError as error:
            connection.send(error)


if __name__ == "__main__":
    main()
