"""The growth model's Bellman step at sigma 0, written again for CasADi's IPOPT with exact sparse derivatives."""

import casadi
import numpy as np

STOCK = {"print_level": 0, "sb": "yes", "tol": 1e-8}
TUNED = STOCK | {
    "warm_start_init_point": "yes",
    "warm_start_bound_push": 1e-9,
    "warm_start_mult_bound_push": 1e-12,
    "mu_init": 1e-9,
    "fast_step_computation": "yes",
    "min_refinement_steps": 0,
    "mumps_pivot_order": 0,
}
"""The fastest settings found for a start near the answer. They reuse the multipliers as well as the controls."""


class Growth:
    """The model's functions, for arrays and CasADi's symbols alike."""

    def __init__(self, model):
        self.sectors = model.sectors
        self.beta, self.delta, self.zeta, self.psi, self.gamma, self.eta = (
            float(model.parameters[name]) for name in ("beta", "delta", "zeta", "psi", "gamma", "eta")
        )
        self.scale = (1 - self.beta) / (self.psi * self.beta)

    def output(self, capital, labor):
        return self.scale * capital**self.psi * labor ** (1 - self.psi)

    def utility(self, consumption, labor):
        enjoyed = ((consumption / self.scale) ** (1 - self.gamma) - 1) / (1 - self.gamma)
        return enjoyed - (1 - self.psi) * (labor ** (1 + self.eta) - 1) / (1 + self.eta)

    def first_guess(self, capital):
        """Each sector's value of consuming its output for ever."""
        return self.utility(self.output(capital, 1), 1) / (1 - self.beta)


class Ipopt:
    """One solve a state. `continuation(next_capital, weights)` is built once; the weights may change at each sweep.

    The unknowns are consumption, labor and next capital, so that keeping capital within `limits` is a simple bound.
    """

    def __init__(self, growth, continuation, weights=0, limits=(0, np.inf)):
        sectors, self.growth = growth.sectors, growth
        capital, consumption, labor, ahead = (casadi.SX.sym(name, sectors) for name in "kcln")
        weights, net = casadi.SX.sym("w", weights), ahead - capital
        spare = growth.output(capital, labor) - consumption - net - growth.zeta / 2 * net**2 / capital
        problem = {
            "x": casadi.vertcat(consumption, labor, ahead),
            "p": casadi.vertcat(capital, weights),
            "f": -casadi.sum1(growth.utility(consumption, labor)) - growth.beta * continuation(ahead, weights),
            "g": casadi.sum1(spare),
        }
        quiet = {"print_time": False, "show_eval_warnings": False}
        self._stock, self._tuned = (
            casadi.nlpsol("step", "ipopt", problem, quiet | {"ipopt": options}) for options in (STOCK, TUNED)
        )
        lower, upper = np.repeat([(0, np.inf), (0, np.inf), limits], sectors, axis=0).T
        self._bounds = {"lbx": casadi.DM(lower), "ubx": casadi.DM(upper), "lbg": 0, "ubg": 0}

    def sweep(self, capital, weights, start=None, tuned=True):
        """IPOPT's answer at each state, from the answers of an earlier sweep if there is one."""
        answers, solver = [], self._tuned if start and tuned else self._stock
        for point, k in enumerate(capital):
            if start is None:
                first = {"x0": np.concatenate([self.growth.output(k, 1), np.ones_like(k), k])}
            else:
                first = {f"{name}0": start[point][name] for name in ("x", "lam_x", "lam_g")}
            answers.append(solver(p=np.append(k, weights), **first, **self._bounds))
        return answers

    def next_capital(self, answers):
        return np.array([answer["x"].full()[-self.growth.sectors :, 0] for answer in answers])

    def values(self, answers):
        return -np.array([float(answer["f"]) for answer in answers])

    def gradients(self, answers):
        """By the envelope theorem: the multipliers of the parameters that hold today's capital."""
        return np.array([answer["lam_p"].full()[: self.growth.sectors, 0] for answer in answers])
