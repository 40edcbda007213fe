"""The `refine` rule, on a model whose kink needs it. Each test starts from a run that refines nothing."""

import shutil

import numpy as np
import pytest

import asvfi
from asvfi import storage
from asvfi.report.cases import drawn_cases
from asvfi.settings import SolverSettings
from benchmarks import gallery
from tests.marks import slow_but

STORAGE, STATES, _, _ = gallery.load("storage")
ACCURACY = {"target": 1e-4, "limit": 0.1}
REFINED = {"errors.nc", *(f"lifted/1/{name}.nc" for name in ("candidate", "errors", "verdict", "solution"))}


@pytest.fixture(scope="module")
def first(new_project):
    project = new_project(report=False)
    project.run(**STORAGE, accuracy=ACCURACY | {"target": 1.0, "time_limit": 1e-9})
    return project


@pytest.fixture
def planned(first, project):
    shutil.copytree(first.folder, project.folder, dirs_exist_ok=True)
    return project


def solution(project):
    return asvfi.load(project.results / "lifted/1/solution.nc")


@pytest.mark.parametrize("ranks", slow_but([2, 3], 2))
def test_a_smaller_target_only_refines_and_to_the_policy_of_one_process(first, planned, ranks):
    assert planned.redone(**STORAGE, accuracy=ACCURACY, cluster={"ranks": ranks}) == REFINED
    assert storage.read(planned.results / "errors.nc")["ranks"].sel(stage="refine").item() == ranks
    found, alone = solution(planned), asvfi.solve(**STORAGE, accuracy=ACCURACY)
    assert found.errors["term_count"] == alone.errors["term_count"] > solution(first).errors["term_count"]
    np.testing.assert_allclose(found.policy(**STATES).to_dataarray(), alone.policy(**STATES).to_dataarray(), 1e-8, 1e-8)
    np.testing.assert_allclose(found.errors["policy_error"], alone.errors["policy_error"], rtol=1e-4)


@pytest.mark.slow
def test_ranks_find_the_extended_path_of_one_process(project):
    resale, states, _, _ = gallery.load("resale")
    project.run(**resale, cluster={"ranks": 2})
    found, alone = solution(project), asvfi.solve(**resale)
    assert found.errors["extended_periods"] == alone.errors["extended_periods"] > 0
    np.testing.assert_allclose(found.policy(**states).to_dataarray(), alone.policy(**states).to_dataarray(), 1e-6, 1e-6)
    np.testing.assert_allclose(found.errors["policy_error"], alone.errors["policy_error"], rtol=1e-2)


@pytest.mark.slow
def test_another_time_limit_goes_on_from_the_best_candidate_and_the_report_draws_its_sweeps(planned):
    planned.run(**STORAGE, accuracy=ACCURACY)
    before = solution(planned).dataset["coefficients"]
    assert planned.redone(**STORAGE, accuracy=ACCURACY | {"time_limit": 0.001}) == REFINED
    np.testing.assert_array_equal(solution(planned).dataset["coefficients"], before)

    (case,) = drawn_cases(planned.results, storage.read(planned.results / "errors.nc"), ["lifted/1"])
    *rounds, kept = case.changes(SolverSettings().rounds)
    assert len(rounds) == SolverSettings().rounds
    np.testing.assert_array_equal(kept, storage.read(planned.results / "lifted/1/candidate.nc")["sweep_change"])
