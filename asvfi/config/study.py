"""The `study:` section of a config: a function or a table of runs, and what to fit to it."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
lazy from scipy import stats

from asvfi.config.fields import InputFile, Reference
from asvfi.errors import nearest
from asvfi.settings import Settings, frozen
lazy from asvfi.surrogates.inputs import distribution, is_family

MOST_INPUTS = 1000
MOST_OUTPUTS = 10_000
SEPARATE_OUTPUTS = 100
"""More outputs than this are always fitted through their principal components."""
MOST_NUMBERS = 5 * 10**7
"""The most samples times inputs times outputs."""


class Budget(NamedTuple):
    samples: int
    test_samples: int
    largest_comparison: int
    seeds: int


BUDGETS = {
    "smoke": Budget(200, 500, 64, 3),
    "teaching": Budget(500, 2000, 128, 10),
    "production": Budget(2000, 10_000, 256, 20),
}

PARAMETERS = {
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
    "beta": ("low", "high", "a", "b"),
    "normal": ("mean", "sd"),
    "gamma": ("shape", "scale"),
}


def expand(name: str) -> list[str]:
    """`x01..x03` as x01, x02, x03; any other name as itself."""
    match = re.fullmatch(r"(.*?)(\d{1,9})\s*\.\.\s*\1(\d{1,9})", name)
    if match is None:
        return [name]
    prefix, first, last = match.groups()
    if not 0 <= int(last) - int(first) < MOST_OUTPUTS:
        raise ValueError(f"the range {name} must rise, and hold at most {MOST_OUTPUTS} names")
    return [f"{prefix}{number:0{len(first)}d}" for number in range(int(first), int(last) + 1)]


def _names(given: Any) -> Any:
    listed = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | int) and not isinstance(item, bool) for item in listed):
        raise ValueError("give a name, a range such as x1..x9, or a list of them")
    return [name for item in listed for name in expand(str(item).strip())]


def _inputs(given: Any) -> Any:
    pairs = given.items() if isinstance(given, dict) else [(given, None)]
    expanded = [(name, spec) for key, spec in pairs for name in _names(key)]
    if len(dict(expanded)) < len(expanded):
        raise ValueError("an input is named twice")
    return dict(expanded)


def _folded(given: Any) -> Any:
    return given.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(given, str) else given


def _family(given: Any) -> Any:
    joined = _folded(given).replace("_", "") if isinstance(given, str) else None
    return joined if joined in (*PARAMETERS, "discrete") else _folded(given)


Name = Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]
Names = Annotated[list[Name], BeforeValidator(_names)]
Folded = BeforeValidator(_folded)
Positive = Annotated[float, Field(gt=0)]


class InputDistribution(Settings):
    """The distribution of one input. A family of scipy.stats takes its own parameters, by their names there."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    distribution: Annotated[str, BeforeValidator(_family)] = Field(
        "uniform",
        description="`uniform`, `loguniform`, `beta`, `normal`, `gamma`, `discrete`, or a name in scipy.stats.",
    )
    low: float | None = Field(None, description="The least value: uniform, loguniform and beta.")
    high: float | None = Field(None, description="The greatest value: uniform, loguniform and beta.")
    a: float | None = Field(None, description="The first shape of a beta.")
    b: float | None = Field(None, description="The second shape of a beta.")
    mean: float | None = Field(None, description="The mean of a normal.")
    sd: Positive | None = Field(None, description="The standard deviation of a normal.")
    shape: Positive | None = Field(None, description="The shape of a gamma.")
    scale: Positive | None = Field(None, description="The scale of a gamma, which is one over its rate.")
    values: list[float] | None = Field(None, max_length=10_000, description="The values of a discrete input.")
    probabilities: list[Positive] | None = Field(None, description="Their probabilities. By default all are equal.")

    @property
    def _given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"distribution"})

    @property
    def _is_plain(self) -> bool:
        return set(self._given) == set(PARAMETERS.get(self.distribution, [None]))

    @property
    def is_discrete(self) -> bool:
        return not self._is_plain and hasattr(self.frozen().dist, "pmf")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if not self._is_plain:
            low, high = self.frozen().support()
            if not low < high:
                raise ValueError(f"a {self.distribution} distribution cannot have the parameters {self._given}")
        elif self.distribution == "loguniform" and self._given["low"] <= 0:
            raise ValueError("low must be positive for a loguniform distribution")
        elif self.distribution == "beta" and min(self._given["a"], self._given["b"]) <= 0:
            raise ValueError("a and b must be positive for a beta distribution")
        return self

    def frozen(self) -> Any:
        """The scipy.stats distribution."""
        if self._is_plain:
            return frozen(self.distribution, self.model_dump())
        name, given = self.distribution, self._given
        if name == "discrete":
            values = self.values or []
            chances = self.probabilities or [1 / len(values) for _ in values]
            if set(given) - {"values", "probabilities"} or not 1 < len(set(values)) == len(values) == len(chances):
                raise ValueError("a discrete distribution takes two or more distinct values, and as many probabilities")
            if abs(sum(chances) - 1) > 1e-3:
                raise ValueError(f"the probabilities sum to {sum(chances):g}, not to one")
            return distribution(name, values, [chance / sum(chances) for chance in chances])
        forms = [", ".join(PARAMETERS[name])] if name in PARAMETERS else []
        if is_family(name):
            family = getattr(stats, name)
            shapes = (family.shapes or "").replace(",", " ").split()
            optional = ["loc"] if hasattr(family, "pmf") else ["loc", "scale"]
            if set(shapes) <= set(given) <= {*shapes, *optional} and (given or not forms):
                return family(**given)
            forms.append(", ".join([*shapes, *(f"[{key}]" for key in optional)]))
        if not forms:
            raise ValueError(
                f"there is no distribution {name!r}; {nearest(name, [*PARAMETERS, *filter(is_family, dir(stats))])}"
            )
        raise ValueError(
            f"a {name} distribution takes {'; or '.join(forms)}, but got {', '.join(sorted(given)) or 'nothing'}"
        )


class ChaosConfig(Settings):
    """The polynomial chaos."""

    order: int | None = Field(None, ge=1, le=40, description="The total degree. By default it is validated.")
    solver: Annotated[Literal["auto", "least_squares", "sparse"], Folded] = Field(
        "auto", description="`auto` also tries the sparse solver when there are few samples for the terms."
    )
    multi_element: bool = Field(False, description="Fit one expansion to each smooth region of a function that jumps.")
    regions: int | None = Field(None, ge=1, le=8, description="Their number. By default it is validated.")
    adaptive: bool = Field(False, description="Run the function until `tolerance` is met, in place of `samples`.")
    tolerance: Positive | None = Field(None, description="The nrmsd to reach: 1e-3, or 1e-2 with several regions.")
    max_runs: int = Field(5000, ge=12, le=10**6, description="The most runs for an output, finite differences counted.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.regions is not None and not self.multi_element:
            raise ValueError("regions needs multi_element: true")
        if self.tolerance is not None and not self.adaptive:
            raise ValueError("tolerance needs adaptive: true")
        if self.adaptive and self.order is not None:
            raise ValueError("an adaptive chaos chooses its own order")
        return self


class ComparisonConfig(Settings):
    """ASGP against GP, with and without gradients, on subsets of the study's samples."""

    sizes: list[Annotated[int, Field(ge=3, le=5000)]] | None = Field(
        None, max_length=30, description="The sample sizes. By default 4, 8, 16 and so on; `[]` skips the comparison."
    )
    seeds: int | None = Field(None, ge=1, le=1000, description="Subsets of each size. By default the budget's.")


class StudyConfig(Settings):
    """A study of one function or one table of runs."""

    function: Reference | None = Field(None, description="A built-in test function, or `file.py:name`.")
    table: InputFile | None = Field(None, description="A CSV or NetCDF table of runs, in place of a function.")
    inputs: Annotated[dict[Name, InputDistribution | None], BeforeValidator(_inputs)] = Field(
        {},
        max_length=MOST_INPUTS,
        description="Names and distributions. A table's input with none takes its column's: uniform, if it may be.",
    )
    correlation: dict[Name, dict[Name, Annotated[float, Field(ge=-1, le=1)]]] | Literal["independent"] | None = Field(
        None,
        description="Of a Gaussian copula, as in `{a: {b: 0.5}}`. By default a table is tested for dependence.",
    )
    outputs: Names = Field([], max_length=MOST_OUTPUTS, description="The outputs' names. A function's default is `y`.")
    principal_components: bool = Field(
        False, description="Fit the outputs together, through their principal components. Above 100 they always are."
    )
    gradient_columns: dict[Name, Names] = Field({}, description="For each output of a table, its gradient's columns.")
    header: bool = Field(True, description="False names a table's columns by position, from 1.")
    decimal: Literal[".", ","] | None = Field(None, description="A table's decimal mark, where it is ambiguous.")
    gradients: Annotated[
        Literal["auto", "supplied", "surrogate", "forward", "central", "local_linear", "global_linear"], Folded
    ] = Field("auto", description="`auto`: supplied if there are any, else the surrogate's, from values alone.")
    step: float | None = Field(
        None,
        gt=0,
        le=0.2,
        description="The finite-difference step, in standard coordinates. By default it suits the noise.",
    )
    design: Annotated[Literal["sobol", "latin_hypercube", "random"], Folded] = Field("sobol", description="The design.")
    budget: Annotated[Literal["smoke", "teaching", "production"], Folded] = Field(
        "smoke", description="The defaults of `samples`, `test_samples` and `comparison`."
    )
    samples: int | None = Field(None, ge=3, le=10**6, description="Points to train on, or the first rows of a table.")
    test_samples: int | None = Field(None, ge=0, le=10**6, description="Held-out points; 0 cross-validates instead.")
    grid: int | None = Field(
        None, ge=0, le=201, description="Points a side of the plotting grid for two inputs: 41 if built in, else 12."
    )
    dimension: Annotated[
        Literal["validation", "gap", "singular_values"]
        | Annotated[int, Field(ge=1)]
        | Annotated[float, Field(gt=0, lt=1)],
        Folded,
    ] = Field("validation", description="A rule, a number of directions, or a share of the eigenvalues.")
    coordinates: Annotated[Literal["standard", "physical"], Folded] = Field(
        "standard", description="Whether the reported subspace is in scaled inputs or in their own units."
    )
    bootstrap: int = Field(200, ge=10, le=10_000, description="Replicates for the subspace's intervals.")
    surrogates: Annotated[list[Annotated[Literal["asgp", "gp", "chaos", "auto"], Folded]], BeforeValidator(_names)] = (
        Field(["asgp", "gp", "chaos", "auto"], min_length=1, description="What to fit. `auto` is fitted in any case.")
    )
    chaos: ChaosConfig = ChaosConfig()
    comparison: ComparisonConfig = ComparisonConfig()
    max_unexplained: Positive = Field(0.1, description="The share of held-out variance that a result may miss.")
    seconds_per_run: Positive = Field(1.0, description="About what one run of your function takes; it sizes the job.")
    memory_gb: Positive | None = Field(
        None, description="Memory that one run of your function needs; it sizes the job."
    )
    time_limit: Positive | None = Field(None, description="Seconds after which a run is stopped, and counts as failed.")
    keep_files: bool = Field(True, description="Keep the files that each run writes in its folder.")
    max_failures: float = Field(0.0, ge=0, lt=1, description="The share of runs that may fail.")

    @property
    def is_built_in(self) -> bool:
        return self.function is not None and ":" not in self.function

    @property
    def file(self) -> Path | None:
        """The user's table or Python file."""
        return None if self.is_built_in else self.table or Path(str(self.function).rpartition(":")[0])

    @property
    def output_names(self) -> list[str]:
        return self.outputs or ["y"]

    @property
    def sample_count(self) -> int:
        inputs, is_on_values = (
            len(self.inputs),
            self.gradients == "surrogate" or (self.gradients == "auto" and not self.is_built_in),
        )
        return self.samples or max(BUDGETS[self.budget].samples, is_on_values * min(4 * inputs, inputs + 1000))

    @property
    def by_components(self) -> bool:
        return len(self.outputs) > (1 if self.principal_components else SEPARATE_OUTPUTS)

    @property
    def kinds(self) -> list[str]:
        """The surrogates that are fitted."""
        return ["auto"] if self.by_components else list(dict.fromkeys([*self.surrogates, "auto"]))

    @property
    def test_count(self) -> int:
        return BUDGETS[self.budget].test_samples if self.test_samples is None else self.test_samples

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.function is None) == (self.table is None):
            raise ValueError("give either `function` or `table`")
        for key, names in (("outputs", self.outputs), ("surrogates", self.surrogates)):
            if len(set(names)) < len(names):
                raise ValueError(f"{key} names something twice")
        if self.step is not None and self.gradients not in ("forward", "central"):
            raise ValueError("step needs `gradients: forward` or `gradients: central`")
        if self.chaos.adaptive and (self.by_components or isinstance(self.correlation, dict)):
            raise ValueError("an adaptive chaos needs independent inputs, and outputs that are fitted one by one")
        if self.grid == 1:
            raise ValueError("grid must be 0, for none, or at least 2")
        if self.test_samples in range(1, 10):
            raise ValueError("test_samples must be 0, to cross-validate, or at least 10")
        if self.table is None:
            self._check_function()
        else:
            self._check_table()
        return self

    def _check_function(self) -> None:
        if self.gradient_columns or not self.header or self.decimal:
            raise ValueError("gradient_columns, header and decimal describe a table, not a function")
        if not (self.inputs or self.is_built_in) or None in self.inputs.values():
            raise ValueError("inputs must give each a distribution, such as `x1..x3: {low: 0, high: 1}`")
        if self.chaos.adaptive and (self.samples or self.design != "sobol" or "chaos" not in self.surrogates):
            raise ValueError("an adaptive chaos must be among the surrogates, and sets `samples` and `design` itself")

    def _check_table(self) -> None:
        if not self.inputs or not self.outputs:
            raise ValueError("a table needs `inputs` and `outputs`, the names of its columns")
        if self.gradients in ("forward", "central") or self.chaos.adaptive or self.test_samples or self.grid:
            raise ValueError("finite differences, adaptive chaos, test_samples and grid need a function to run")
        if self.time_limit or self.memory_gb:
            raise ValueError(f"{'time_limit' if self.time_limit else 'memory_gb'} needs a function to run")
        wants_gradients = self.gradient_columns or self.gradients == "supplied"
        if wants_gradients and set(self.gradient_columns) != set(self.outputs):
            raise ValueError(f"gradient_columns must have one entry for each output: {', '.join(self.outputs)}")
        for output, columns in self.gradient_columns.items():
            if len(columns) != len(self.inputs):
                raise ValueError(
                    f"gradient_columns.{output} names {len(columns)} columns for {len(self.inputs)} inputs"
                )
        columns = [*self.inputs, *self.outputs, *(name for names in self.gradient_columns.values() for name in names)]
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise ValueError(f"the column {repeated[0]!r} is used twice")
