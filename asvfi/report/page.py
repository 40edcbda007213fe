"""report.html, which holds its figures and needs no other file, and the summary table beside it."""

import base64
import json
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from asvfi.files import write_text
from asvfi.report import CAPTIONS, tables
from asvfi.report.summary import Account

_TONES = ["bad", "good", "aside"]


def _figures(folder: Path, group: str) -> list[dict[str, Any]]:
    listed = json.loads((folder / group / CAPTIONS).read_bytes())
    stems = [f"{group}/{figure['name']}" for figure in listed]
    return [
        figure | {"stem": stem, "png": base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()}
        for figure, stem in zip(listed, stems, strict=True)
    ]


def write(folder: Path, account: Account, drawn: list[str], groups: list[str], stamped: xr.Dataset) -> None:
    """`groups` are the folders of figures within the run's, and `stamped` gives the config and the versions."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("asvfi.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(
        name=folder.name,
        account=account,
        verdicts=sorted(account.verdicts, key=lambda verdict: _TONES.index(verdict.tone)),
        drawn=drawn,
        groups={Path(group).name: _figures(folder, group) for group in groups},
        tables=tables,
        config=json.dumps(json.loads(stamped.attrs["config"]), indent=2, ensure_ascii=False),
        versions=json.loads(stamped.attrs["versions"]),
    )
    write_text(tables.as_csv(account.summary.table), folder / "summary.csv")
    write_text(tables.as_latex(account.summary.table), folder / "summary.tex")
    write_text(page, folder / "report.html")
