"""Aggregates, links, shared choices and constraints, against closed forms and paths from IPOPT."""

import json
from pathlib import Path

import numpy as np
import pytest
from sympy import Eq, exp, log, symbols

import asvfi
from asvfi import Control, Model, State
from asvfi.bellman.box import draw_states
from asvfi.settings import Case
from asvfi.solver import rounds
from tests.marks import slow_but
from tests.solver import interacting

TRUTH = json.loads((Path(__file__).parent / "reference/interacting.json").read_text())
MEAN_ERRORS = {"infrastructure": 1e-6, "spillovers": 1e-4, "aquifer": 2e-6, "supply_chain": 1e-5}


@pytest.mark.parametrize("name", slow_but(MEAN_ERRORS, "infrastructure"))
def test_mixed_words_agree_with_the_optimal_path(name, tmp_path):
    model = getattr(interacting, name)
    asvfi.solve(model, sectors=interacting.SECTORS[model]).save(tmp_path / "solution.nc")
    solution = asvfi.load(tmp_path / "solution.nc")
    policy = solution.policy(**TRUTH[name]["states"])
    for variable, true in TRUTH[name]["truth"].items():
        assert policy[variable].ndim == 1 + (len(true[0]) > 1)
        error = np.abs(policy[variable].values.reshape(len(true), -1) / true - 1).mean()
        assert error < min(MEAN_ERRORS[name], 5 * float(solution.errors["policy_error"]))


@pytest.mark.slow
def test_a_constraint_that_binds_in_some_sectors_binds_where_the_optimal_path_has_it():
    case = TRUTH["maintenance"]
    solution = asvfi.solve(
        interacting.maintenance, sectors=5, solver={"terms": 600}, accuracy={"target": 1e-2, "limit": 1e-2}
    )
    found, true = solution.policy(**case["states"])["next_capital"].values, np.array(case["truth"]["next_capital"])
    least = (0.9 + 0.1 / 3) * np.array(case["states"]["capital"])
    assert np.all(found >= least - 1e-9)
    assert np.mean(np.isclose(found, least) == np.isclose(true, least)) > 0.95
    assert np.abs(found / true - 1).mean() < 1e-3


@pytest.mark.slow
def test_long_and_plosser():
    """Long and Plosser (1983): each good is eaten in a fixed share, and the value is linear in the logs."""
    y, c, spent, q, taste, used, scale, sells, buys, e = symbols("y c spent q taste used scale sells buys e")
    rng, beta = np.random.default_rng(0), 0.9
    shares = rng.dirichlet(np.ones(4), 4).T * [0.3, 0.4, 0.5, 0.6]
    tastes = np.array([0.02, 0.18, 0.3, 0.5])
    weights = np.linalg.solve(np.eye(4) - beta * shares, tastes)
    model = Model(
        parameters={taste: tastes, used: shares.sum(0), sells: shares, buys: shares.T, scale: 1.0},
        states={y: State(0.5, 2)},
        controls={c: Control(lower=0, guess=y / 2), spent: Control(lower=0, guess=1), q: Control(guess=0)},
        shocks=[e],
        reward=taste * log(c),
        transition={y: scale * exp(used * log(spent) - asvfi.linked(buys, q) + 0.05 * e)},
        constraints=[Eq(y, c + asvfi.linked(sells, spent) * exp(-q))],
        coupling=[q],
        discount=beta,
    )
    solution, goods = asvfi.solve(model, sectors=4), rng.uniform(0.5, 2, (20, 4))
    np.testing.assert_allclose(solution.policy(y=goods)["c"], tastes / weights * goods, rtol=1e-7)
    np.testing.assert_allclose(solution.marginal_value(y=goods)["y"], weights / goods, rtol=1e-7)
    values = solution.value(y=goods)
    np.testing.assert_allclose(values - values[0], np.log(goods / goods[0]) @ weights, atol=1e-7)
    np.testing.assert_allclose(values, solution.choose(solution.states(y=goods)).value, atol=1e-7)


def test_golosov_hassler_krusell_and_tsyvinski():
    """Their (2014) social cost of carbon is a fixed share of output, here with five regions of unlike damages."""
    k, carbon, c, energy, harm, e = symbols("capital carbon consumption energy harm shock")
    alpha, nu, beta, stays, harms = 0.3, 0.04, 0.86, 0.9, np.array([0.01, 0.02, 0.03, 0.05, 0.09])
    output = exp(-harm * carbon) * k**alpha * energy**nu
    model = Model(
        parameters={harm: harms},
        states={k: State(0.05, 0.25)},
        shared_states={carbon: State(1, 4)},
        controls={c: Control(lower=0, guess=0.3 * k**alpha), energy: Control(lower=0, guess=0.1)},
        shocks=[e],
        reward=log(c),
        transition={k: (output - c) * exp(0.02 * e), carbon: stays * carbon + asvfi.total(energy)},
        discount=beta,
    )
    rng = np.random.default_rng(1)
    solution, at = (
        asvfi.solve(model, sectors=5),
        {"capital": rng.uniform(0.05, 0.25, (9, 5)), "carbon": rng.uniform(1, 4, 9)},
    )
    cost = harms.sum() / (1 - beta * stays)
    policy = solution.policy(**at)
    produced = np.exp(-harms * at["carbon"][:, None]) * at["capital"] ** alpha * policy["energy"].values ** nu
    in_goods = -solution.marginal_value(**at)["carbon"] * policy["consumption"]
    np.testing.assert_allclose(in_goods, cost * produced, rtol=1e-7)
    np.testing.assert_allclose(policy["energy"], nu / (beta * cost), rtol=1e-7)


def long_plosser(returns, low, high):
    """Six sectors, each of which makes its capital from what all of them save."""
    k, z, c, e, shares = symbols("k z c e shares")
    return Model(
        parameters={shares: np.random.default_rng(0).dirichlet(np.ones(6), 6).tolist()},
        states={k: State(low, high), z: State(-0.1, 0.1)},
        controls={c: Control(lower=0, guess=0.6)},
        shocks=[e],
        reward=log(c),
        transition={
            k: 0.9 * k + 0.3 * exp(returns * asvfi.linked(shares, log(exp(z) * k**0.35 - c))),
            z: 0.8 * z + 0.02 * e,
        },
        discount=0.96,
    )


@pytest.mark.slow
def test_a_rule_over_all_shocks_is_not_taken_for_a_small_gain():
    """It has 32 times the nodes."""
    solution = asvfi.solve(long_plosser(0.7, 0.8, 2), sectors=6)
    assert not solution.bellman.rule.rungs.joint
    assert solution.errors["policy_error"] < 3e-4


def test_a_maximum_at_the_edge_of_the_domain_is_not_solved_without_its_aggregate():
    """With constant returns, rich economies save nothing, and a last small step can cross to the log of a negative."""
    case = Case(sectors=6)
    training = rounds.first_sample(case, rounds.declare(case, long_plosser(1, 0.5, 2.5)))
    states = draw_states(training.bellman.model, training.box, 2000, np.random.default_rng(0))
    choice = training.bellman.choose(training.start, states)
    assert not choice.solved.all()
    assert np.isfinite(choice.controls[choice.solved]).all()
