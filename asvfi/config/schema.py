"""The keys of a config file, and the cases that they expand to."""

import math
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from asvfi.config.cluster import ClusterSettings
from asvfi.config.fields import InputFile, Name, OneOrMore, Reference, listed
from asvfi.config.study import StudyConfig
from asvfi.parameter_files import ParameterValue
from asvfi.settings import (
    AccuracySettings,
    CalibrationSettings,
    Case,
    Distribution,
    Method,
    QuantitySettings,
    Settings,
    SimulationSettings,
    SolverSettings,
)

MAX_CASES = 2000
MOST_DRAWN = 6


def _number(value: Any) -> Any:
    """Read "1" as a number: left as text, it would count as `true`."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


Parameters = dict[str, Annotated[ParameterValue, BeforeValidator(_number)]]


class ReportSettings(Settings):
    """What the figures show. Changing these solves nothing again."""

    show: OneOrMore[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = Field(
        None,
        max_length=MOST_DRAWN,
        description=f"Up to {MOST_DRAWN} cases to draw, such as `lifted/10`, or outputs of a study. Default: a spread.",
    )
    dpi: int = Field(150, ge=50, le=600, description="Dots an inch of the PNG figures.")
    truetype: bool = Field(False, description="Embed TrueType fonts in the PDFs, for a journal that refuses Type 3.")


class Config(Settings):
    """One run. Every key is optional."""

    model_config = ConfigDict(validate_default=True)

    name: Name = Field("demo", description="The run's folder inside `results`.")
    results: Path = Field(Path("results"), description="Where runs are kept, relative to the working folder.")
    model: Reference = Field(
        "growth", description="A [built-in model](models.md#built-in-models), or `my_model.py:name`."
    )
    sectors: OneOrMore[PositiveInt] | None = Field(
        None,
        description="Number of sectors, or a list. Default: that of the parameters' tables or lists; else 2, "
        "or 1 if sectors do not interact.",
    )
    method: OneOrMore[Method] = Field(
        ["lifted"], description="One method, or a list. Beside `lifted`, the others never fail the run."
    )
    parameters: Parameters = Field({}, description="The model's parameters: each a number, a list or a CSV file.")
    uncertain: dict[str, Distribution] = Field({}, description="Parameters that become states, by name.")
    scenarios: dict[Name, Parameters] = Field({}, description="Named changes to `parameters`, each solved in turn.")
    seed: OneOrMore[Annotated[NonNegativeInt, Field(lt=2**32)]] = Field([0], description="Random seed, or a list.")
    warm_start: InputFile | None = Field(None, description="Another run's `solution.nc`, to start from.")
    depends_on: Annotated[list[InputFile], BeforeValidator(listed)] = Field(
        [],
        description="Files that your code uses where Python cannot see it, such as an executable and its input deck. "
        "A change to one repeats the work.",
    )
    solver: SolverSettings = SolverSettings()
    accuracy: AccuracySettings = AccuracySettings()
    simulation: SimulationSettings | None = None
    quantity: QuantitySettings | None = None
    calibration: CalibrationSettings | None = None
    study: StudyConfig | None = None
    report: ReportSettings = ReportSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("results")
    @classmethod
    def _absolute(cls, results: Path) -> Path:
        return results.expanduser().resolve()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (count := math.prod(map(len, self.dimensions.values()))) > MAX_CASES:
            raise ValueError(f"this config makes {count:,} cases, and a run holds at most {MAX_CASES:,}")
        if self.warm_start and self.warm_start.is_relative_to(self.folder) and not self._starts_from_previous:
            raise ValueError("warm_start is inside this run's folder, where it would be replaced: use another name")
        if self.study:
            plain = Config(name=self.name, results=self.results, seed=self.seed[:1], cluster=self.cluster)
            own = ("study", "depends_on", "report")
            if changed := [key for key, value in plain if key not in own and value != getattr(self, key)]:
                raise ValueError("a study takes one seed" if "seed" in changed else f"a study takes no `{changed[0]}`")
        return self

    @property
    def _starts_from_previous(self) -> bool:
        return self.warm_start is not None and self.warm_start.is_relative_to(self.folder / "previous")

    @property
    def folder(self) -> Path:
        return self.results / self.name

    @property
    def dimensions(self) -> dict[str, list[Any]]:
        """What the run sweeps over: the levels of its folders, and the dimensions of errors.nc.

        None is named `method`, which xarray's `sel` takes for an option of its own.
        """
        dimensions: dict[str, list[Any]] = {"approximation": self.method, "sectors": self.sectors or [Case().sectors]}
        if self.scenarios or len(self.seed) > 1:
            dimensions |= {"scenario": list(self.scenarios) or ["default"], "seed": self.seed}
        return dimensions

    @cached_property
    def cases(self) -> dict[str, Case]:
        """Every case by its folder, such as `lifted/10`. The last of `dimensions` varies fastest."""
        cases = {}
        for values in product(*self.dimensions.values()):
            at = dict(zip(self.dimensions, values, strict=True))
            cases["/".join(map(str, values))] = Case(
                model=self.model,
                sectors=at["sectors"],
                method=at["approximation"],
                parameters=self.parameters | self.scenarios.get(at.get("scenario", ""), {}),
                uncertain=self.uncertain,
                seed=at.get("seed", self.seed[0]),
                solver=self.solver,
                accuracy=self.accuracy,
                simulation=self.simulation,
                quantity=self.quantity,
                calibration=self.calibration,
            )
        return cases

    def is_comparison(self, case: Case) -> bool:
        """Whether the case only stands beside `lifted`, so that its status does not fail the run."""
        return case.method != "lifted" and "lifted" in self.method
