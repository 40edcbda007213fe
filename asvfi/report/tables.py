"""A table as cells of text, as CSV and as LaTeX. A user's name stays text in each."""

import re

import pandas as pd

_COLUMNS = {
    "policy_error": ("policy error", ".1e"),
    "policy_error_max": ("policy max", ".1e"),
    "euler_mean": ("Euler mean", ".1e"),
    "euler_p999": ("Euler 99.9%", ".1e"),
    "euler_max": ("Euler max", ".1e"),
    "path_euler_mean": ("mean on paths", ".1e"),
    "bellman_mean": ("Bellman mean", ".1e"),
    "dimension": ("features", "d"),
    "seconds": ("seconds", ".1f"),
    "surrogate_dimension": ("directions", ".0f"),
    "rmse": ("RMSE", ".1e"),
    "nrmsd": ("nrmsd", ".1e"),
    "coverage": ("in 95% band", ".0%"),
    "fit_seconds": ("seconds to fit", ".2f"),
    "activity_score": ("activity score", ".3g"),
    "sobol_first": ("first-order Sobol", ".4f"),
    "sobol_total": ("total Sobol", ".4f"),
    "shapley": ("Shapley effect", ".4f"),
    "mean_derivative": ("mean derivative", ".4g"),
    "estimate": ("estimate", ".5g"),
    "standard_error": ("standard error", ".2g"),
    "simulation_error": ("simulation error", ".2g"),
    "low": ("from", ".5g"),
    "high": ("to", ".5g"),
    "target_value": ("value", ".5g"),
    "target_error": ("standard error", ".2g"),
    "model_value": ("in the model", ".5g"),
    "model_error": ("simulation error", ".2g"),
}
_GREEK = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma T \Upsilon \Phi X \Psi \Omega \alpha \beta "
    r"\gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma \sigma \tau "
    r"\upsilon \phi \chi \psi \omega"
)
_GREEK_LETTERS = [letter for letter in map(chr, [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)]) if letter.isalpha()]
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After a row's end, these would be its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r'\texttt{"}'}
    | {letter: f"${name}$" for letter, name in zip(_GREEK_LETTERS, _GREEK.split(), strict=True)}
    | {chr(ord("\N{SUBSCRIPT ZERO}") + digit): f"$_{digit}$" for digit in range(10)}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)


def headings(table: pd.DataFrame) -> list[str]:
    return [_COLUMNS.get(name, (name, ""))[0] for name in table]


def numeric(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def cells(table: pd.DataFrame) -> list[list[str]]:
    """Rounded for reading, and empty where there is no value."""
    formats = [_COLUMNS.get(name, (name, ""))[1] for name in table]
    return [
        ["" if pd.isna(value) else format(value, form) for value, form in zip(row, formats, strict=True)]
        for row in table.itertuples(index=False)
    ]


def as_csv(table: pd.DataFrame) -> str:
    """At full precision. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return str(table.replace(r"^(\s*[=+\-@])", r"'\1", regex=True).to_csv(index=False, lineterminator="\n"))


def as_latex(table: pd.DataFrame) -> str:
    """A `tabular` with the rules of the booktabs package."""
    numbers = numeric(table)

    def line(row: list[str]) -> str:
        escaped = [cell.translate(_LATEX) for cell in row]
        typeset = [
            re.sub(r"^(.+)e\+?(-?)0*(\d+)$", r"$\1 \\times 10^{\2\3}$", cell) if number else cell
            for cell, number in zip(escaped, numbers, strict=True)
        ]
        return " & ".join(typeset) + r" \\"

    alignment = "".join("r" if number else "l" for number in numbers)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(headings(table)), r"\midrule"]
    return "\n".join([*head, *map(line, cells(table)), r"\bottomrule", r"\end{tabular}", ""])
