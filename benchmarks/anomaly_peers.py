"""Run by benchmarks/anomaly.py in the peers' environment: FILE THREADS [shap]."""

import sys

import numpy as np
from common import best_of
from coniferest.isoforest import IsolationForest as Coniferest

file, threads = sys.argv[1], int(sys.argv[2])
x, found = np.load(file)["x"], {}


def score():
    found["scores"] = -Coniferest(100, n_jobs=threads, random_seed=0).fit(x).score_samples(x)


found["seconds"] = best_of(2, score)
if "shap" in sys.argv[3:]:
    import shap
    from sklearn.ensemble import IsolationForest

    explainer = shap.TreeExplainer(IsolationForest(random_state=0).fit(x[:10_000]))
    found["shap"] = best_of(1, lambda: explainer.shap_values(x[:2000], check_additivity=False))
np.savez(file, **found)
