"""A 50-penalty logistic lasso path on 2,000 rows x 60 inputs with all pairs, beside its peers.

    python benchmarks/lasso.py

Every solver runs on one core, at the loosest tolerance that brings every objective along the path
to within a ten-thousandth of the best.
"""

import os
import subprocess
import sys

import numpy as np
from common import PEERS, best_of

TOLERANCES = (1e-1, 5e-2, 3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
SAME_OBJECTIVE = 1e-4


def problem():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 60))
    first, second = np.triu_indices(60)
    terms = np.hstack([x, x[:, first] * x[:, second]])
    terms = np.asfortranarray((terms - terms.mean(axis=0)) / terms.std(axis=0))
    log_odds = x[:, :8].sum(axis=1) / 2 + (x[:, :5] * x[:, 5:10]).sum(axis=1) / 2 - 1.5
    y = (rng.logistic(size=2000) < log_odds) * 1.0
    largest = np.abs(terms.T @ (y - y.mean())).max() / len(y)
    return terms, y, largest * np.geomspace(1, 0.01, 50)


def ours(terms, y, penalties, tolerance):
    from runout.models import LassoLoss, lasso_path

    path = np.zeros((len(penalties), terms.shape[1] + 1))
    steps = lasso_path(
        terms.T.astype(np.float32), LassoLoss(y, True), penalties, tolerance=tolerance
    )
    for row, step in zip(path, steps, strict=True):
        row[step.terms], row[-1] = step.coefficients, step.intercept
    return path


def skglm(terms, y, penalties, tolerance):
    from skglm import SparseLogisticRegression

    model, path = SparseLogisticRegression(tol=tolerance, warm_start=True), []
    for penalty in penalties:
        model.set_params(alpha=penalty).fit(terms, y)
        path.append(np.r_[model.coef_.ravel(), model.intercept_])
    return np.array(path)


def adelie(terms, y, penalties, tolerance):
    import adelie as ad

    settings = {"tol": tolerance, "irls_tol": tolerance, "early_exit": False, "progress_bar": False}
    state = ad.grpnet(terms, ad.glm.binomial(y), lmda_path=penalties, **settings)
    return np.column_stack([state.betas.toarray(), state.intercepts])


def objectives(path, terms, y, penalties):
    fitted = path[:, :-1] @ terms.T + path[:, -1:]
    losses = (np.logaddexp(0, fitted) - y * fitted).mean(axis=1)
    return losses + penalties * np.abs(path[:, :-1]).sum(axis=1)


def report(solver, best):
    data = problem()
    for tolerance in TOLERANCES:
        excess = (objectives(solver(*data, tolerance), *data) / best - 1).max()
        if excess <= SAME_OBJECTIVE:
            break
    seconds = best_of(1, lambda: solver(*data, tolerance))
    print(
        f"{solver.__name__}: {seconds:.2f} s at tolerance {tolerance:g}, {excess:.0e} over the best"
    )


if __name__ == "__main__" and len(sys.argv) > 1:
    report(globals()[sys.argv[1]], np.array(sys.argv[2:], dtype=float))
elif __name__ == "__main__":
    best = objectives(ours(*problem(), 1e-4), *problem())
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for python, name in ((sys.executable, "ours"), (PEERS, "adelie"), (PEERS, "skglm")):
        subprocess.run([python, __file__, name, *map(str, best)], env=one_core, check=True)
