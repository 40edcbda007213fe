"""What a run leaves: the page, the tables and the figures' files."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from asvfi import storage
from asvfi.report.tables import as_latex

# Opens the page in a frame, and writes down what the browser made of it.
PROBE = """<iframe src="report.html" width="1100" onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify({
    headline: page.querySelector('h1').textContent,
    widths: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    requests: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
})"></iframe>"""


def text(project):
    page = (project.results / "report.html").read_text()
    return html.unescape(re.sub(r"<[^>]*>", "", page.partition("<body>")[2]))


def figures(project, suffix="png"):
    return {path.stem for path in project.results.glob(f"figures/*/*.{suffix}")}


def test_a_model_report_opens_with_each_verdict(model):
    opening = text(model).partition("Summary")[0]
    errors = storage.read(model.results / "errors.nc")
    assert "Every case is solved, except 2 run for comparison." in opening
    assert "lifted/3: solved." in opening
    assert f"{errors['euler_mean'].loc['lifted', 3].item():.1e}" in opening
    assert f"linear/3: {errors['status'].loc['linear', 3].item()}. This is not a solution." in opening
    assert figures(model) == figures(model, "pdf") == {"scaling", "slices_1", "paths", "convergence", "subspace"}


def test_the_tables_hold_the_stored_numbers(model):
    stored = storage.read(model.results / "errors.nc").sel(approximation="linear", sectors=3)
    row = pd.read_csv(model.results / "summary.csv").set_index(["method", "sectors"]).loc["linear", 3]
    assert row["status"] == stored["status"].item() != "solved"
    assert row["euler_max"] == pytest.approx(stored["euler_max"].item(), rel=1e-12)
    assert row["seconds"] == pytest.approx(stored["seconds"].sum().item())
    mantissa, exponent = f"{stored['euler_mean'].item():.1e}".split("e")
    (line,) = (line for line in (model.results / "summary.tex").read_text().splitlines() if "linear & 3" in line)
    assert line.split(" & ")[5] == rf"${mantissa} \times 10^{{{int(exponent)}}}$"
    assert list(row.index[:4]) == ["status", "policy_error", "policy_error_max", "euler_mean"]


def test_greek_letters_and_subscripts_are_spelt_for_pdflatex():
    assert r"$\Delta$$\Omega$ CO$_2$ $\upsilon$$\omega$" in as_latex(pd.DataFrame({"output": ["ΔΩ CO₂ υω"]}))


def test_a_failed_run_shows_diagnostics_and_no_policy(failed):
    assert "The case is not solved." in text(failed)
    assert "Raise solver.max_sweeps" in text(failed)
    assert figures(failed) == {"scaling", "convergence", "subspace"}


def test_a_study_has_every_figure_and_its_names_stay_text(study):
    names = ["subspace", "fit", "comparison", "errors", "sensitivity", "contours", "surfaces"]
    assert figures(study) == figures(study, "pdf") == {f"{output}_{name}" for output in (1, 2) for name in names}
    assert all(name in text(study) for name in study.inputs + study.outputs)
    assert "Do not rely on these figures" in text(study)
    assert set(pd.read_csv(study.results / "summary.csv")["output"]) == {f"'{study.outputs[0]}", study.outputs[1]}
    assert r"50\%\_\$a\$ & asgp" in (study.results / "summary.tex").read_text()
    assert b"/Type3" not in (study.results / "figures/results/1_contours.pdf").read_bytes()


@pytest.mark.slow
def test_another_choice_of_cases_only_draws_and_leaves_no_stale_figure(model, project):
    shutil.copytree(model.folder, project.folder, dirs_exist_ok=True)
    assert project.redone(**model.config, report={"show": "linear/2"}) == set()
    assert figures(project) == figures(project, "pdf") == {"scaling", "convergence", "subspace"}
    assert "The figures draw 1 of 4: linear/2." in text(project)


@pytest.mark.slow
def test_a_crash_leaves_no_report_of_the_earlier_run(model, project):
    shutil.copytree(model.folder, project.folder, dirs_exist_ok=True)
    project.patch_workers("import asvfi.jobs.model as model; model.verdict = None")
    project.run(status=1, **model.config, accuracy={"limit": 1e-14})
    assert not [path for name in ("report.*", "summary.*", "figures/*/*") for path in project.results.glob(name)]


def test_the_page_holds_no_path_and_no_account(project):
    (project.folder / "f.py").write_text("def f(x): return x[0] if x[0] < 0.9 else open(__file__ + '.gone')")
    study = {"function": "f.py:f", "inputs": {"a": {"low": 0, "high": 1}}, "samples": 16, "test_samples": 10}
    study |= {"surrogates": "gp", "seconds_per_run": 1e-4, "comparison": {"sizes": []}}
    project.run(status=3, study=study, cluster={"account": "grant-4711"}, report={"dpi": 50})
    assert "'f.py.gone'" in text(project)
    assert '"f.py:f"' in text(project)
    assert not re.search(rf"grant-4711|my folder|{project.folder.parent.name}", text(project))


def test_a_model_page_holds_no_path_and_no_account(model):
    assert not re.search(r"grant-4711|my folder", text(model))


def test_an_unknown_case_is_refused_before_any_job(project):
    assert "report.show: this run has no lifted/7" in project.run(status=2, report={"show": ["lifted/7"]})
    assert not project.results.exists()


def test_snakemake_report_holds_the_figures(model, tmp_path):
    model.run("--report", str(tmp_path / "workflow.html"), **model.config)
    page = (tmp_path / "workflow.html").read_text()
    assert all(name in page for name in ("convergence.png", "slices_1.png", "summary.csv", "report.html"))


def test_the_headline_figure_is_drawn_from_a_run(model, tmp_path):
    script = Path(__file__).parents[2] / "benchmarks/headline.py"
    subprocess.run([sys.executable, script, model.results / "errors.nc", "--output", tmp_path / "a.png"], check=True)
    assert Image.open(tmp_path / "a.png").width > 600


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("run", ["model", "failed", "study"])
def test_the_page_opens_alone_in_a_browser(run, request, tmp_path):
    project = request.getfixturevalue(run)
    shutil.copy(project.results / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]
    flags += [f"--disable-{name}" for name in ("quic", "background-networking", "component-update", "sync")]
    flags += ["--enable-logging=stderr"] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    browser = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", browser.stdout, re.DOTALL)[1]))
    assert seen["headline"] in text(project)
    assert len(seen["widths"]) == len(figures(project))
    assert min(seen["widths"]) > 200
    assert (seen["overflow"], seen["scripts"], seen["requests"]) == (0, 0, [])
    assert "Content Security Policy" not in browser.stderr  # A request that the policy blocks is logged.
