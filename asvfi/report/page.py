"""report.html, which holds its figures and needs no other file, and the summary table beside it."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from asvfi import storage
from asvfi.report import tables
from asvfi.report.summary import Account, with_calibrations

_TONES = ["bad", "good", "aside"]
_PRIVATE = ("results", "cluster")
"""Keys of the config that say where and as whom the run was made, and change no number."""
_FOLDERS = re.compile(r"""(?<=['"])/[^'"\n]*/|^/.*/|(?<![\w.)\]/])/(?:[^\s/]+/)+""")
"""The folders of an absolute path: in quotes, as a whole text, or among other words."""


def _mailable(value: Any) -> Any:
    """The page may be sent to others, so it gives files by their names alone."""
    if isinstance(value, dict):
        return {key: _mailable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mailable, value))
    return _FOLDERS.sub("", value) if isinstance(value, str) else value


def _figures(captions: Path) -> list[dict[str, Any]]:
    figures = json.loads(captions.read_bytes())
    for figure in figures:
        figure["stem"] = f"figures/{captions.parent.name}/{figure['name']}"
        figure["png"] = base64.b64encode(captions.with_name(f"{figure['name']}.png").read_bytes()).decode()
    return list(figures)


def _calibration(run: Path, case: str) -> xr.Dataset:
    found = storage.read(run / case / "calibration.nc")
    return found.assign(advice=_mailable(found["advice"].item())) if "advice" in found else found


def render(name: str, account: Account, drawn: list[str], captions: list[Path], stamped: xr.Dataset) -> dict[str, str]:
    """The files, by name. `captions` list each group of figures, and `stamped` gives the config and the versions."""
    config = {key: value for key, value in json.loads(stamped.attrs["config"]).items() if key not in _PRIVATE}
    verdicts = [replace(verdict, words=_mailable(verdict.words)) for verdict in account.verdicts]
    if config.get("calibration"):
        account = with_calibrations(
            account, {one.name: _calibration(captions[0].parents[2], one.name) for one in verdicts}
        )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("asvfi.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(
        name=name,
        account=account,
        verdicts=sorted(verdicts, key=lambda verdict: _TONES.index(verdict.tone)),
        drawn=drawn,
        groups={path.parent.name: _figures(path) for path in captions},
        tables=tables,
        config=json.dumps(_mailable(config), indent=2, ensure_ascii=False),
        versions=json.loads(stamped.attrs["versions"]),
    )
    table = account.summary.table
    return {"report.html": page, "summary.csv": tables.as_csv(table), "summary.tex": tables.as_latex(table)}
