"""The `cluster` section of a config."""

import shlex
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from asvfi import machine
from asvfi.settings import Settings

SlurmName = Annotated[str, Field(pattern=r"^\w[\w.,@-]*$", coerce_numbers_to_str=True)]


class ClusterSettings(Settings):
    """Where the jobs run, and on how many ranks. Changing these reruns nothing."""

    ranks: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="MPI ranks of each parallel job. Default: as many as the job's size repays, up to `--cores`.",
    )
    nodes: int | None = Field(None, ge=1, description="Slurm nodes of each parallel job. Default: Slurm chooses.")
    partition: SlurmName | None = Field(None, description="Slurm partition. Default: the cluster's.")
    account: SlurmName | None = Field(None, description="Slurm account. Default: yours.")
    launcher: str | None = Field(
        None,
        description="Command that starts the ranks; `-n RANKS` is added. Default: `srun` under Slurm, else `mpiexec`.",
    )
    memory_gb: float | None = Field(
        None,
        gt=0,
        description="Memory of one node. A larger case is refused. Default: what this process may use.",
    )

    @field_validator("launcher")
    @classmethod
    def _is_command(cls, launcher: str | None) -> str | None:
        if launcher is not None and not shlex.split(launcher):
            raise ValueError("the launcher is empty")
        return launcher

    @model_validator(mode="after")
    def _fills_nodes(self) -> Self:
        if self.nodes and self.ranks and self.nodes > self.ranks:
            raise ValueError(f"{self.ranks} ranks cannot fill {self.nodes} nodes")
        return self

    @property
    def memory_bytes(self) -> float:
        return self.memory_gb * 1e9 if self.memory_gb else machine.memory_bytes()
