"""A worker: `python -m asvfi.jobs RANKS [MODULE...]`, which imports the modules and then serves the driver.

A request is a line of JSON on standard input, `[function, arguments]`. The arguments are converted to the types
that the function declares, and it is also given `world` and `progress` if it takes them. An empty line dismisses
the worker. Answers are marked lines on standard output.
"""

import faulthandler
import inspect
import json
import os
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any, NoReturn

from pydantic import validate_call
from pydantic_core import to_jsonable_python

from asvfi.errors import InputError
from asvfi.jobs import MARK, importing

_SECONDS_TO_JOIN = 300
_ANSWERS = os.dup(1)  # Out of reach of a user's function that redirects its output.


def _answer(kind: str, value: Any) -> None:
    sys.stdout.flush()
    with open(_ANSWERS, "w", closefd=False) as answers:
        answers.write(f"{MARK}{json.dumps([kind, value])}\n")


def _listen(source: IO[bytes], requests: SimpleQueue[bytes]) -> NoReturn:
    """The input closes when the driver ends, however it ends, and no work may outlive it."""
    for line in source:
        requests.put(line)
    os._exit(1)


def _follow_parent(parent: int) -> NoReturn:
    """A rank whose launcher was killed would wait for the others for ever."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


@cache
def _function(name: str) -> tuple[Callable[..., Any], Collection[str]]:
    function = pkgutil.resolve_name(name)
    return validate_call(config={"arbitrary_types_allowed": True})(function), inspect.signature(function).parameters


def _serve(ranks: int, modules: list[str]) -> None:
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    from asvfi.parallel import World

    faulthandler.dump_traceback_later(_SECONDS_TO_JOIN, exit=True)  # MPI_Init can hang, and holds the GIL.
    world = World() if ranks == 1 else World.launched(ranks)
    faulthandler.cancel_dump_traceback_later()
    requests: SimpleQueue[bytes] = SimpleQueue()
    if world.rank == 0:
        threading.Thread(target=_listen, args=[os.fdopen(os.dup(0), "rb"), requests], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A program that a user's function starts must not eat requests.
    with importing():
        for module in modules:
            import_module(module)

    def progress(text: str) -> None:
        if world.rank == 0:
            _answer("progress", text)

    while True:
        request = requests.get() if world.rank == 0 else b""
        world.rest()
        if not (request := world.broadcast(request).strip()):
            return
        name, arguments = json.loads(request)
        function, takes = _function(name)
        own = {key: value for key, value in {"world": world, "progress": progress}.items() if key in takes}
        result = function(**arguments, **own)
        if world.rank == 0:
            _answer("result", to_jsonable_python(result))


def main() -> None:
    try:
        _serve(int(sys.argv[1]), sys.argv[2:])
        return
    except InputError as error:
        _answer("refusal", str(error))
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        traceback.print_exc()
        _answer("failure", f"{type(error).__name__}: {error}")
    os._exit(1)  # An ordinary exit would wait in MPI_Finalize for ranks that are waiting for this one.


if __name__ == "__main__":
    main()
