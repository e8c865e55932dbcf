"""The entropy-based fuzzy SVM beside the plain, weighted and resampled SVM on the KEEL sets.

    python benchmarks/keel.py

Balanced accuracy in 5 stratified folds; scaled inputs, a Gaussian kernel and C = 1 throughout.
"""

import numpy as np
import polars as pl
from common import DATA
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from runout.data.examples import Examples
from runout.models import SVC, EntropyFuzzySVC, rebalance
from runout.read import read_table

MODELS = {
    "Plain": (SVC(), None),
    "EFSVM": (EntropyFuzzySVC(), None),
    "Weighted": (SVC(class_weight="balanced"), None),
    "EFSVM, weighted": (EntropyFuzzySVC(class_weight="balanced"), None),
    "Undersampled": (SVC(), "undersample"),
    "SMOTE": (SVC(), "smote"),
}


def scores_on(path):
    frame = read_table(path).frame
    y = (frame[:, -1] == "positive").to_numpy() * 1.0
    x = frame[:, :-1].to_dummies(pl.selectors.string()).to_numpy().astype(float)
    called = np.zeros((len(MODELS), len(y)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        z = StandardScaler().fit(x[train]).transform(x)
        examples = Examples(z[train], y[train], 2, np.zeros(x.shape[1], np.int8))
        for row, (model, resampling) in zip(called, MODELS.values(), strict=True):
            seen = rebalance(examples, resampling, 0)[0] if resampling else examples
            row[test] = model.fit(seen.x, seen.y).predict(z[test])
    return [balanced_accuracy_score(y, row) for row in called]


if __name__ == "__main__":
    table = {
        path.stem: scores_on(path) for path in sorted((DATA / "keel-imbalanced").glob("*.dat"))
    }
    table["Mean"] = np.mean(list(table.values()), axis=0)
    print(f"| Set | {' | '.join(MODELS)} |\n|{'---|' * (len(MODELS) + 1)}")
    for name, scores in table.items():
        print(f"| {name} | {' | '.join(f'{score:.3f}' for score in scores)} |")
