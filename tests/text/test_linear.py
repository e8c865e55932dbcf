import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from runout.text._linear import _solve


@pytest.mark.parametrize("is_hinge", [True, False])
def test_the_solver_agrees_with_scikit_learn(is_hinge):
    rng = np.random.default_rng(0)
    x = random_array((80, 30), density=0.2, rng=rng, dtype=np.float32).tocsr()
    wanted = np.sign(x @ rng.normal(size=(30, 1))).astype(np.float32)
    wanted[wanted == 0] = 1
    orders, variances = np.tile(np.arange(80), (500, 1)), np.ones((30, 1), np.float32)
    weights, base = _solve(x.indptr, x.indices, x.data, orders, wanted, variances, 2.0, is_hinge)
    peer = LinearSVC(C=0.25, tol=1e-8) if is_hinge else Ridge(2.0)
    peer.set_params(fit_intercept=False).fit(np.c_[x.toarray(), np.ones(80)], wanted[:, 0])
    np.testing.assert_allclose(np.r_[weights[:, 0], base], peer.coef_.ravel(), atol=1e-3)
