"""What a user can set about one solve, and the defaults. Imports nothing heavier than pydantic."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
lazy from scipy import stats

from asvfi.parameter_files import ParameterValue

Method = Literal["lifted", "linear", "full"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SolverSettings(Settings):
    """How the value function is found."""

    rounds: int = Field(
        3, ge=1, le=8, description="Rounds of sample, gradients, subspace and iterate. The first two are small."
    )
    max_sweeps: int = Field(200, ge=1, description="Cap on the Bellman sweeps of a round.")
    tolerance: float = Field(
        1e-6,
        gt=0,
        lt=1,
        description="Stop when all later sweeps together would change the value by less than this, relatively.",
    )
    states: int | None = Field(
        None, ge=16, le=100_000, description="Training states of the last round. Default: chosen from the terms."
    )
    terms: int | None = Field(
        None, ge=8, le=6000, description="Basis functions of the GP. Default: as many as refinement finds needed."
    )
    dimension: int | None = Field(
        None, ge=1, le=12, description="Dimension of the active subspace. Default: it grows with refinement."
    )
    design: Literal["box", "ergodic"] = Field(
        "box", description="Where rounds after the pilot put their states: over the box, or where simulations go."
    )
    active_learning: Literal["off", "variance", "residual"] = Field(
        "off", description="Put a quarter of the states where the GP is least sure, or the residual is largest."
    )


class AccuracySettings(Settings):
    """How small the errors are to be, and how they are measured."""

    target: float = Field(1e-5, gt=0, description="Refine until the policy error is this small, or stops falling.")
    time_limit: float | None = Field(
        None, gt=0, description="Seconds that refinement may take. Default: an effort set by the model's size."
    )
    limit: float = Field(1e-3, gt=0, description="Largest policy error and mean Euler error of a solved case.")
    states: int = Field(128, ge=8, le=100_000, description="Fresh states drawn over the box.")
    paths: int = Field(16, ge=2, le=10_000, description="Fewest simulated paths, started from fresh states.")
    periods: int = Field(48, ge=4, le=10_000, description="Least length of those paths.")
    draws: int = Field(2, ge=1, le=1000, description="Antithetic pairs of shocks behind each Euler error.")


Expression = Annotated[str, Field(max_length=300)]


class SampleSettings(Settings):
    """How much is simulated for moments."""

    precision: float = Field(
        0.0025, gt=0, lt=1, description="Without `periods`: simulate until the relative standard errors are this small."
    )
    paths: int | None = Field(None, ge=1, le=100_000, description="Number of paths. Default: set by the model's size.")
    periods: int | None = Field(
        None, ge=2, le=10_000_000, description="Periods of each path. Default: as many as `precision` needs."
    )
    burn_in: int | None = Field(
        None, ge=0, le=100_000, description="Periods dropped before those. Default: until the start is forgotten."
    )


class MomentSettings(SampleSettings):
    """A table of moments, each with its standard error."""

    expressions: dict[str, Expression] = Field(
        {}, description="By name, such as `{output: total(production)}`. Default: states, controls and quantities."
    )
    log: bool = Field(False, description="Take logarithms first.")
    hp_filter: float | None = Field(
        None, gt=0, le=1e7, description="Remove the Hodrick-Prescott trend of this smoothing, such as 1600."
    )
    reference: Expression | None = Field(None, description="A name or an expression to correlate all the others with.")
    lags: int = Field(0, ge=0, le=40, description="Leads and lags of those correlations.")


class SimulationSettings(Settings):
    """Paths, impulse responses and ergodic moments of a solution."""

    paths: int = Field(32, ge=1, le=100_000, description="Number of paths.")
    periods: int = Field(200, ge=2, le=10_000_000, description="Periods kept of each path.")
    burn_in: int = Field(200, ge=0, le=100_000, description="Periods dropped before those.")
    expressions: dict[str, Expression] = Field({}, description="More series for the paths and responses, by name.")
    tolerance: float | None = Field(
        None, ge=0, lt=1, description="Largest relative error of the fast policy; 0 is the exact one. Default: 1e-5."
    )
    response_periods: int = Field(40, ge=2, le=10_000, description="Length of the impulse responses.")
    shock_size: float = Field(1.0, description="Their shock, in standard deviations.")
    shocked_sectors: int | str | list[int | str] = Field(
        0, description="The sectors that their own shock hits: numbers from 0, names, or `all`."
    )
    moments: MomentSettings = MomentSettings()


class Target(Settings):
    """A moment to match."""

    expression: Expression = Field(description="In states, controls, prices, parameters and quantities.")
    statistic: Literal["mean", "std", "autocorrelation", "correlation", "relative_std"] = Field(
        "mean", description="The last two compare the expression with `reference`."
    )
    value: float = Field(description="The value to match.")
    error: float | None = Field(None, gt=0, description="Its standard error. Without one, it counts as 1% of `value`.")
    reference: Expression | None = Field(None, description="The other expression.")
    lag: int | None = Field(
        None, ge=-40, le=40, description="Periods by which the other one is earlier. Default: 1 for an autocorrelation."
    )
    log: bool = Field(False, description="Take logarithms first.")
    hp_filter: float | None = Field(None, gt=0, le=1e7, description="Remove the Hodrick-Prescott trend first.")
    in_sector: int | None = Field(
        None, ge=0, description="One sector, from 0. Default: the statistic's mean over them."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.reference is None) == (self.statistic in ("correlation", "relative_std")):
            raise ValueError(f"a {self.statistic} {'needs a' if self.reference is None else 'takes no'} reference")
        if self.lag is not None and "correlation" not in self.statistic:
            raise ValueError(f"a {self.statistic} takes no lag")
        if self.hp_filter and self.statistic == "mean":
            raise ValueError("the mean of a filtered series is zero, so it cannot be a target")
        if self.error is None and self.value == 0:
            raise ValueError("a target of 0 needs an `error`, to say how close is close enough")
        return self


class CalibrationSettings(SampleSettings):
    """Find the values of the `uncertain` parameters, within their ranges, that match the targets."""

    targets: dict[str, Target] = Field(min_length=1, max_length=100, description="The moments, by name.")
    precision: float = Field(
        0.001, gt=0, lt=1, description="The relative standard error sought of a moment whose target has no `error`."
    )


class QuantitySettings(Settings):
    """A quantity of interest, whose dependence on the `uncertain` parameters goes to effects.nc."""

    expression: str = Field(
        max_length=300, description="In states, controls, parameters and the model's quantities, such as `production`."
    )
    over_sectors: Literal["sum", "mean"] = Field("sum", description="How the sectors' values are combined.")
    at: dict[str, float | list[float]] | None = Field(
        None, description="Each state: one number, or one a sector. Default: the average over simulated paths."
    )
    samples: int = Field(320, ge=20, le=20_000, description="Parameter points. A fifth is held out from the chaos.")
    paths: int = Field(2, ge=2, le=10_000, description="Without `at`: paths at each point, all with the same shocks.")
    periods: int = Field(50, ge=1, le=100_000, description="Without `at`: periods averaged on each path.")
    burn_in: int = Field(100, ge=0, le=100_000, description="Without `at`: periods dropped before those.")


def frozen(family: str, given: dict[str, Any]) -> Any:
    """The scipy.stats distribution of a family. A normal that has a range is cut off there."""
    low, high, mean, sd = (given[name] for name in ("low", "high", "mean", "sd"))
    makers = {
        "uniform": lambda: stats.uniform(low, high - low),
        "loguniform": lambda: stats.loguniform(low, high),
        "beta": lambda: stats.beta(given["a"], given["b"], low, high - low),
        "normal": lambda: (
            stats.norm(mean, sd) if low is None else stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)
        ),
        "gamma": lambda: stats.gamma(given["shape"], scale=given["scale"]),
    }
    return makers[family]()


class Distribution(Settings):
    """The distribution of an uncertain parameter, which becomes a state of the model."""

    distribution: Literal["uniform", "loguniform", "beta", "normal"] = Field(
        "uniform", description="The family. A normal is cut off at `low` and `high`."
    )
    low: float = Field(description="Smallest value.")
    high: float = Field(description="Largest value.")
    a: float | None = Field(None, gt=0, description="First shape parameter of a beta.")
    b: float | None = Field(None, gt=0, description="Second shape parameter of a beta.")
    mean: float | None = Field(None, description="Mean of a normal, before it is cut off.")
    sd: float | None = Field(None, gt=0, description="Standard deviation of a normal, before it is cut off.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.distribution == "loguniform" and self.low <= 0:
            raise ValueError("low must be positive for a loguniform distribution")
        needed = {"beta": {"a", "b"}, "normal": {"mean", "sd"}}.get(self.distribution, set())
        if {name for name in ("a", "b", "mean", "sd") if getattr(self, name) is not None} != needed:
            raise ValueError(f"a {self.distribution} distribution takes {', '.join(['low', 'high', *sorted(needed)])}")
        return self

    def frozen(self) -> Any:
        return frozen(self.distribution, self.model_dump())


class Case(Settings):
    """One model, solved by one method at one size."""

    model: str = "growth"
    sectors: int = Field(2, ge=1)
    method: Method = "lifted"
    parameters: dict[str, ParameterValue] = {}
    uncertain: dict[str, Distribution] = {}
    seed: int = Field(0, ge=0)
    solver: SolverSettings = SolverSettings()
    accuracy: AccuracySettings = AccuracySettings()
    simulation: SimulationSettings | None = None
    quantity: QuantitySettings | None = None
    calibration: CalibrationSettings | None = None
