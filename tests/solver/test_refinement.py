"""What `accuracy.target` and `accuracy.time_limit` do, and the lines that a slow solve prints."""

import re
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import asvfi
from asvfi import api
from asvfi.solver import effort, refinement, rounds
from asvfi.solver.sizes import FULL
from benchmarks import gallery
from tests.solver.economies import ramsey, ramsey_error

STORAGE, STATES, TRUTH, _ = gallery.load("storage")
"""Its kink makes each round gain a little."""


def solve(**accuracy):
    return asvfi.solve(**STORAGE, accuracy={"limit": 0.1, **accuracy})


def true_error(solution):
    policy = solution.policy(**STATES)
    return max(np.abs(policy[name].values / true - 1).mean() for name, true in TRUTH.items())


@pytest.fixture(scope="module")
def planned():
    return solve(time_limit=1e-9)


def test_a_smaller_target_is_met_with_more_terms(planned):
    target = planned.errors["policy_error"].item() / 4
    refined = solve(target=target, time_limit=600)
    assert refined.errors["term_count"].item() > planned.errors["term_count"].item()
    assert refined.errors["policy_error"].item() <= target
    assert true_error(refined) <= target


def test_a_target_out_of_reach_ends_when_the_error_stops_falling():
    refined = asvfi.solve(ramsey(), sectors=1, accuracy={"target": 1e-16, "time_limit": 1e9})
    assert refined.errors["sweeps"].item() <= 30
    assert ramsey_error(refined).mean() <= 1e-9


def test_no_round_starts_once_the_time_is_used_up(planned, monkeypatch):
    """Each reading of the clock takes a minute."""
    monkeypatch.setattr(effort, "time", SimpleNamespace(monotonic=count(0, 60).__next__))
    levels, sample = [], rounds.next_sample
    monkeypatch.setattr(rounds, "next_sample", lambda *given: levels.extend(given[2:3]) or sample(*given))
    none = solve(target=1e-16, time_limit=30).dataset
    np.testing.assert_array_equal(none["coefficients"], planned.dataset["coefficients"])
    assert levels == []
    solve(target=1e-16, time_limit=90)
    assert levels == [FULL + 1]


@pytest.mark.parametrize(("quiet_seconds", "progress"), [(np.inf, True), (0, False)])
def test_a_quick_or_silenced_solve_prints_nothing(quiet_seconds, progress, monkeypatch, capsys):
    monkeypatch.setattr(api, "QUIET_SECONDS", quiet_seconds)
    asvfi.solve(ramsey(), sectors=1, progress=progress)
    assert capsys.readouterr() == ("", "")


def test_a_slow_solve_says_where_it_stands(monkeypatch, capsys):
    monkeypatch.setattr(api, "QUIET_SECONDS", 0)
    errors, (out, err) = solve(target=1e-4).errors, capsys.readouterr()
    assert not out
    assert len(re.findall(r"^asvfi, \d+ s: round \d, \d+ terms: sweep \d+, change \S+$", err, re.M)) == errors["sweeps"]
    assert re.search(r"round 4: policy error \d\.\de-\d\d", err)


@pytest.mark.parametrize(("error", "wins"), [(9.5e-5, True), (2e-4, False)])
def test_a_round_with_half_the_residual_is_kept_unless_its_error_is_clearly_larger(error, wins):
    def measured(error, residual):
        candidate = SimpleNamespace(progress=SimpleNamespace(residual=residual))
        return refinement._Measured(candidate, SimpleNamespace(error=error))

    finer, coarser = measured(error, 1.4e-4), measured(8.7e-5, 2.9e-4)
    assert finer.is_better_than(coarser) == wins != coarser.is_better_than(finer)
