"""How a parameter's value is given: as numbers, or as a table that holds them. Imports only pydantic."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from asvfi.files import locate


class ParameterFile(BaseModel):
    """A CSV file that holds a parameter: see [Networks](networks.md#tables). A path alone stands for `{file: path}`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    file: Annotated[Path, AfterValidator(locate)] = Field(description="A row for each sector or period, or a matrix.")
    column: str | None = Field(None, description="The heading of the values. Default: the parameter's name.")
    names: str | None = Field(
        None, description="The heading of the sectors' names. Default: `sector`, or else the first column of text."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where the file leaves it open.")

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str | PathLike) else given


def _form(value: Any) -> str:
    """Text that is a path has a suffix, which starts with a letter. Other text may spell a number."""
    is_path = isinstance(value, str) and Path(value).suffix[1:3].isalpha()
    return "table" if is_path or isinstance(value, dict | PathLike | ParameterFile) else "numbers"


ParameterValue = Annotated[
    Annotated[bool | float | list[float] | list[list[float]] | None, Tag("numbers")]
    | Annotated[ParameterFile, Tag("table")],
    Discriminator(_form),
]
