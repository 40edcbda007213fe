"""SMT, pygpc and QuantEcon.py, each called as its users would. This is the other end of peers.py.

It runs on the peers' Python, 3.12, and so does measuring.py.
"""

import os
import pickle
import sys
import warnings
from collections import OrderedDict
from contextlib import suppress

import numpy as np
import pygpc
import scipy.sparse
from measuring import timed
from quantecon.markov import DiscreteDP
from smt.design_space import DesignSpace
from smt.surrogate_models import GEKPLS


def discrete_dp(capital, output, moves, discount):
    """Consumption at each grid point and level, under log utility and full depreciation."""
    count = len(moves)

    def solve():
        state, action = np.nonzero(output[:, None] > capital)
        rows = moves[state % count]
        columns = action[:, None] * count + np.arange(count)
        matrix = scipy.sparse.csr_matrix((rows.ravel(), columns.ravel(), np.arange(0, rows.size + 1, count)))
        matrix.eliminate_zeros()
        problem = DiscreteDP(np.log(output[state] - capital[action]), matrix, discount, state, action)
        return output - capital[problem.solve("modified_policy_iteration", epsilon=1e-8).sigma]

    return timed(solve, 2)


def gekpls(X, y, G, test):
    def predict():
        space = DesignSpace(np.tile([-1.0, 1.0], (X.shape[1], 1)))
        model = GEKPLS(design_space=space, theta0=[1e-2] * 2, n_comp=2, extra_points=1, print_global=False)
        model.set_training_values(X, y)
        for axis in range(X.shape[1]):
            model.set_training_derivatives(X, G[:, [axis]], axis)
        model.train()
        return model.predict_values(test)[:, 0]

    return timed(predict)


class Model(pygpc.AbstractModel):
    """pygpc copies and pickles its model, so the function and the count of runs live on the class."""

    function, runs = None, 0

    def __init__(self):
        super().__init__(matlab_model=False)

    def validate(self):
        pass

    def simulate(self, process_id=None, matlab_engine=None):
        points = np.column_stack([np.ravel(column) for column in self.p.values()])
        Model.runs += len(points)
        return Model.function(points)[:, None]


def chaos(algorithm, source, name, test, seed, scale=1.0, sensitivities=False, **options):
    """The prediction at `test` and the count of runs, by one of pygpc's projection algorithms with forward differences.

    The function is `name` in the text `source`, at `scale` times a point of the unit cube. Sobol indices and mean
    derivatives are by sampling, as a projection needs, at its default sizes.
    """
    exec(source, functions := {})
    Model.function = staticmethod(lambda X: functions[name](scale * X)[0])
    uniform = {"pdf_shape": [1, 1], "pdf_limits": [0, 1]}
    shared = {
        "method": "reg",
        "fn_results": None,
        "solver": "Moore-Penrose",
        "settings": None,
        "interaction_order": 2,
        "n_cpu": 0,
        "error_type": "nrmsd",
        "n_samples_validation": 100,
        "gradient_enhanced": True,
        "gradient_calculation": "FD_fwd",
        "gradient_calculation_options": {"dx": 1e-5, "distance_weight": -2},
        "grid": pygpc.Random,
        "grid_options": {"seed": seed},
        "seed": seed,
        "verbose": False,
        "qoi": 0,
    }

    def fit():
        Model.runs = 0
        problem = pygpc.Problem(Model(), OrderedDict((f"x{k}", pygpc.Beta(**uniform)) for k in range(test.shape[1])))
        gpc, coefficients, _ = getattr(pygpc, algorithm)(problem=problem, options=shared | options).run()
        gpc, coefficients = (gpc[0], coefficients[0]) if isinstance(gpc, list) else (gpc, coefficients)
        if sensitivities:
            gpc.get_sobol_indices(coefficients, algorithm="sampling")
            gpc.get_global_sens(coefficients, algorithm="sampling")
        return gpc, coefficients

    (gpc, coefficients), seconds = timed(fit)
    return (gpc.get_approximation(coefficients, 2 * test - 1)[:, 0], Model.runs), seconds


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The peers print as they work.
    warnings.simplefilter("ignore")
    with suppress(EOFError):
        while True:
            function, arguments, options = pickle.load(sys.stdin.buffer)
            pickle.dump(globals()[function](*arguments, **options), answers)
            answers.flush()
