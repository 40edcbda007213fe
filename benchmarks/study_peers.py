"""The peers of the study benchmarks, each called as its users would: scikit-learn, SMT and pygpc."""

import contextlib
import io
import warnings
from collections import OrderedDict

import numpy as np
import pygpc


@contextlib.contextmanager
def quiet():
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def scikit_learn(X, y, G, dimension, test):
    """The notebook recipe: an SVD, then a GP on the values. It is told the dimension; None is no reduction."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    W = np.eye(X.shape[1]) if dimension is None else np.linalg.svd(G, full_matrices=False)[2][:dimension]
    with quiet():
        process = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(len(W))), normalize_y=True).fit(X @ W.T, y)
    return process.predict(test @ W.T)


def gekpls(X, y, G, test):
    from smt.design_space import DesignSpace
    from smt.surrogate_models import GEKPLS

    space = DesignSpace(np.tile([-1.0, 1.0], (X.shape[1], 1)))
    with quiet():
        model = GEKPLS(design_space=space, theta0=[1e-2] * 2, n_comp=2, extra_points=1, print_global=False)
        model.set_training_values(X, y)
        for axis in range(X.shape[1]):
            model.set_training_derivatives(X, G[:, [axis]], axis)
        model.train()
        return model.predict_values(test)[:, 0]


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


class Pygpc:
    """One of pygpc's projection algorithms on `function` over the unit cube, with forward differences."""

    def __init__(self, algorithm, function, inputs, seed=0, **options):
        Model.function, Model.runs = staticmethod(function), 0
        uniform = {"pdf_shape": [1, 1], "pdf_limits": [0, 1]}
        problem = pygpc.Problem(Model(), OrderedDict((f"x{k}", pygpc.Beta(**uniform)) for k in range(inputs)))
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
        with quiet():
            gpc, coefficients, _ = getattr(pygpc, algorithm)(problem=problem, options=shared | options).run()
        self.gpc, self.coefficients = (gpc[0], coefficients[0]) if isinstance(gpc, list) else (gpc, coefficients)
        self.runs = Model.runs

    def predict(self, X):
        with quiet():
            return self.gpc.get_approximation(self.coefficients, 2 * X - 1)[:, 0]

    def sensitivities(self):
        """Sobol indices and mean derivatives by sampling, as a projection needs, at its default sizes."""
        with quiet():
            sobol = self.gpc.get_sobol_indices(self.coefficients, algorithm="sampling")
            return sobol, self.gpc.get_global_sens(self.coefficients, algorithm="sampling")
