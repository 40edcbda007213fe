"""A chaos with more terms than samples, by Bayesian regression under a prior that is learnt from them.

Where many small terms matter, none earns a place in a sparse chaos, but together they can be estimated. The prior
variance of a coefficient is a product: of a scale for its pattern of degrees, such as "linear times quadratic", of a
weight and a rate of decay for each of its inputs, and of a factor of its own that lets a few stand out. MacKay's fixed
point for the evidence updates each by the ratio of the squared coefficients that it governs to the number of them that
the data determine. Between rounds of that, the least likely terms make way for neighbours of the likeliest.
"""

import numpy as np
from scipy.linalg import blas, lapack

from asvfi.surrogates import pursuit
from asvfi.surrogates.pursuit import Pursuit, keys
from asvfi.surrogates.series import MOST_FACTORS, Series, products

ROUNDS = 3
ITERATIONS = 3
TERMS = 600
"""Besides two for each input."""
PAIRED = 20
"""All products of two of this many leading inputs are among the first terms."""
STIFFNESS = 4.0
"""How many coefficients' worth of evidence holds a term's own factor, and an input's, at one."""
DECAY = 0.4
"""What one more degree is first expected to leave of a term's variance."""
RESOLVED = 0.7
"""About how many terms each sample can determine."""
JITTER = 1e-13


def shrunk(regression: Pursuit, sparse: Series) -> Series:
    """The posterior mean on the terms of `sparse`, low main effects, and their neighbours."""
    inputs, values = regression.inputs, regression.values
    main = inputs + np.arange((5 if inputs <= 2 * PAIRED else 3) * inputs)
    main = pursuit.single(main[main // inputs <= regression.degrees[main % inputs]])
    leading = inputs + np.argsort(-sparse.variances()[3])[:PAIRED]
    pairs = np.pad(leading[np.column_stack(np.triu_indices(len(leading), 1))], [(0, 0), (0, MOST_FACTORS - 2)])
    terms = pursuit.distinct(np.vstack([sparse.terms, main, pairs]))[1:]
    noise = sparse.error**2 / 10
    shared = 3 * noise * DECAY ** (terms // inputs).sum(axis=1)
    clear = np.maximum(sparse.coefficients[1:] ** 2 - 3 * noise, 0)
    variances = shared + np.pad(clear, (0, len(terms) + 1 - len(sparse.terms)))
    for _ in range(ROUNDS):
        terms, shared, variances = _renewed(regression, terms, shared, variances)
        columns = products(regression.table, terms)
        means = columns.mean(axis=1)
        columns -= means[:, None]
        for _ in range(ITERATIONS):
            weights, precisions, determined = _posterior(columns, variances, noise, values - values.mean())
            coefficients, uncertainty = variances * (columns @ weights), variances @ (1 - determined)
            noise *= (weights @ weights) / precisions.sum()
            shared = _updated(terms, inputs, shared, coefficients**2 / np.sqrt(variances), determined)
            variances = (coefficients**2 + STIFFNESS * shared) / (determined + STIFFNESS)
    error = max(np.mean((weights / precisions) ** 2), regression.independent * uncertainty)
    coefficients = np.append(values.mean() - means @ coefficients, coefficients)
    return Series(sparse.basis, np.vstack([sparse.terms[:1], terms]), coefficients, float(np.sqrt(error)))


def _posterior(columns: np.ndarray, variances: np.ndarray, noise: float, centred: np.ndarray) -> list[np.ndarray]:
    """With K the samples' covariance: K^-1 y, the diagonal of K^-1, and how well each coefficient is determined."""
    count, scaled = len(centred), columns * np.sqrt(variances)[:, None]
    covariance = blas.dsyrk(1.0, scaled.T, lower=True)
    level = covariance.diagonal().mean()
    covariance += level / count  # the constant
    covariance.flat[:: count + 1] += noise + JITTER * count * level
    root = lapack.dtrtri(lapack.dpotrf(covariance, lower=True, overwrite_a=True)[0], lower=True)[0]
    whitened = blas.dtrmm(1.0, root, scaled.T, lower=True, overwrite_b=True)
    return [(root @ centred) @ root, np.einsum("ij,ij->j", root, root), np.einsum("nt,nt->t", whitened, whitened)]


def _updated(terms: np.ndarray, inputs: int, shared: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The `shared` variances after one step in each kind of factor."""
    degrees, owners = np.divmod(terms, inputs)
    pattern = np.unique(keys(degrees), return_inverse=True)[1]
    ratios = (np.bincount(pattern, sizes / np.sqrt(shared)) + 0.1) / (np.bincount(pattern, counts) + 0.1)
    shared = shared * ratios[pattern]
    for powers in (degrees > 0, np.log(np.maximum(degrees, 1))):
        found, expected = (
            np.bincount(owners.ravel(), (powers * part[:, None]).ravel(), inputs) + STIFFNESS
            for part in (sizes / np.sqrt(shared), counts)
        )
        steps = (np.log(found / expected)[owners] * powers).sum(axis=1)
        shared = shared * np.exp(steps / np.sqrt(np.maximum(powers.sum(axis=1), 1)))
    return shared


def _renewed(regression: Pursuit, terms: np.ndarray, shared: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """The likeliest of `terms` and of those with one more degree, and their shared and whole prior variances."""
    inputs, size = regression.inputs, TERMS + 2 * regression.inputs
    shares = np.bincount((terms % inputs).ravel(), ((terms > 0) * variances[:, None]).ravel(), inputs)
    resolved = np.sort(variances)[-min(len(variances), int(RESOLVED * regression.count))]
    # An untried neighbour of a large term cannot be much above what the fit resolves, or it would have been found.
    parents = np.minimum(variances, resolved * (variances / resolved) ** 0.2)
    parents *= np.sqrt(DECAY) ** ((terms // inputs).sum(axis=1) - 1)
    scores = np.outer(parents, DECAY * np.sqrt(shares / shares.max()))
    rank = np.where(
        (variances >= resolved) | ((terms // inputs).sum(axis=1) <= 2) | (terms[:, 1] == 0), np.inf, variances
    )
    best = np.argpartition(-scores.ravel(), min(2 * size, scores.size - 1))[: 2 * size]
    rows, added = np.divmod(best[np.argsort(-scores.ravel()[best])], inputs)
    grown, valid = regression.raised(terms[rows], added)
    guesses = scores[rows, added][valid]
    terms, shared, variances = np.vstack([terms, grown]), np.append(shared, guesses), np.append(variances, guesses)
    first = np.unique(keys(terms), return_index=True)[1]
    kept = first[np.argsort(-np.append(rank, guesses)[first])[:size]]
    return [-np.sort(-terms[kept], axis=1), shared[kept], variances[kept]]
