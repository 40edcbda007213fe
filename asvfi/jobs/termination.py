"""SIGTERM as an interrupt, on which Snakemake cancels the running jobs. On SIGTERM it would wait for them."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any


def interrupt_on_sigterm(first: Callable[[], None]) -> None:
    """Have SIGTERM call `first`, and then raise `KeyboardInterrupt`, once and in the main thread."""

    def interrupt(*_: Any) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.set_wakeup_fd(-1)
        first()
        raise KeyboardInterrupt

    def pass_on() -> None:
        """The system may give a signal to any thread, and a main thread that waits for a lock would sleep on."""
        while True:
            if signal.SIGTERM in os.read(received, 64):
                signal.pthread_kill(main, signal.SIGTERM)

    (received, noted), main = os.pipe(), threading.get_ident()
    os.set_blocking(noted, False)
    signal.signal(signal.SIGTERM, interrupt)
    signal.set_wakeup_fd(noted)
    threading.Thread(target=pass_on, daemon=True).start()
