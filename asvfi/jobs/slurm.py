"""What the driver asks Slurm about partitions and submitted jobs."""

import math
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_ENDED = "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|SPECIAL_EXIT|TIMEOUT"
_OVER_A_LIMIT = r"PartitionTimeLimit|PartitionConfig|\w+Max\w+Per(Job|Node)\w*"
_HELD = r".* requeued held|JobHoldMaxRequeue"
_SECONDS_TO_ANSWER = 60


class Status(NamedTuple):
    state: str
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        """A job that Slurm requeues after pre-emption is pending, and has not."""
        return bool(re.fullmatch(_ENDED, self.state))

    @property
    def cannot_start(self) -> bool:
        return self.state == "PENDING" and bool(re.fullmatch(_OVER_A_LIMIT, self.reason))

    @property
    def is_held(self) -> bool:
        """By Slurm itself, after a node failed to start it. It would wait until someone released it."""
        return bool(re.fullmatch(_HELD, self.reason))


def _lines(*command: str) -> list[str] | None:
    """None if Slurm gives no answer, as a busy controller may not."""
    # A user's default filter, such as SQUEUE_PARTITION, would make a running job seem gone.
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SINFO_"))}
    with suppress(subprocess.SubprocessError):
        answer = subprocess.run(
            command, env=plain, capture_output=True, text=True, check=True, timeout=_SECONDS_TO_ANSWER
        )
        return answer.stdout.splitlines()
    return None


def statuses(name: str, options: Sequence[str]) -> dict[str, Status] | None:
    """By id, of the jobs with this name, also in hidden partitions. Slurm forgets a job MinJobAge after its end."""
    lines = _lines("squeue", "--noheader", "--all", "--states=all", f"--name={name}", "--format=%i|%T|%r", *options)
    rows = (line.strip().split("|", 2) for line in lines or [] if "|" in line)
    return None if lines is None else {id: Status(*status) for id, *status in rows}


class Limits(NamedTuple):
    """The most that a job can have in its partition."""

    minutes: float = math.inf
    megabytes_a_node: float = math.inf
    nodes: float = math.inf


def _minutes(limit: str) -> float:
    """`sinfo` gives `infinite` or `[[days-]hours:]minutes:seconds`."""
    if (found := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)) is None:
        return math.inf
    days, hours, minutes = map(int, found.groups("0"))
    return (24 * days + hours) * 60 + minutes


@cache
def limits(*options: str) -> Limits:
    """Of the most generous of the partitions in `options`. Nodes that differ count with their least memory.

    A site that does not schedule memory leaves it at 1 MB a node.
    """
    lines = _lines("sinfo", "--noheader", "--format=%l|%m|%D", *options) or []
    rows = (found.groups() for line in lines if (found := re.fullmatch(r"(.+)\|(\d+)\+?\|(\d+)", line.strip())))
    each = [(_minutes(time), int(memory) if int(memory) > 1 else math.inf, int(nodes)) for time, memory, nodes in rows]
    return Limits(*map(max, zip(*each, strict=True)))
