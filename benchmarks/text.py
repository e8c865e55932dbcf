"""Free text: as an input to `quality`, and grouped into recurring problems.

    python benchmarks/text.py [systems] [in_order] [noise] [leaks] [million]

`systems` predicts the excavators' `MajorSystem` from the short text. The others are simulated.
"""

import resource
import time
from functools import partial

import numpy as np
import polars as pl
from common import DATA, run_chosen

import runout
from runout.schema.text_leaks import screen_texts
from runout.text import group_texts

TEXT, SYSTEM = "OriginalShorttext", "MajorSystem"


def orders() -> pl.DataFrame:
    path = DATA / "excavators/excavators-cleaned.csv.gz"
    return pl.read_csv(path, columns=[TEXT, SYSTEM], null_values="NA", encoding="utf8-lossy")


def systems(*, shuffle: bool = True) -> dict:
    """The file is sorted by the place on the machine, so as it lies it is cut into stretches."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    table, start = orders().drop_nulls(), time.process_time()
    table = table.sample(fraction=1, shuffle=True, seed=0) if shuffle else table
    result = runout.quality(table, target=SYSTEM)
    seconds, fold = time.process_time() - start, result.predictions["fold"]
    assert table.with_columns(fold).group_by(TEXT).agg(pl.col("fold").n_unique())["fold"].max() == 1
    truth = table[SYSTEM].to_numpy()
    right = {"runout": result.predictions["prediction"].to_numpy() == truth}
    letters = {"analyzer": "char_wb", "ngram_range": (2, 5)}
    for name, options in {
        "words": {},
        "pairs": {"ngram_range": (1, 2)},
        "letters": letters,
    }.items():
        right[name] = np.zeros(len(table), bool)
        for test in (fold == each for each in fold.unique()):
            train = table.filter(~test)
            peer = make_pipeline(TfidfVectorizer(**options), LinearSVC(random_state=0))
            guess = peer.fit(train[TEXT], train[SYSTEM]).predict(table.filter(test)[TEXT])
            right[name][test.to_numpy()] = guess == truth[test.to_numpy()]
    accuracy = {name: round(float(each.mean()), 4) for name, each in right.items()}
    return {
        "orders": len(table),
        "folds": result.summary["verdict"]["validation"],
        **accuracy,
        "cpu": round(seconds),
    }


def noise(tables: int = 10) -> dict:
    """Real texts beside outcomes that have nothing to do with them."""
    texts, changes, verdicts, used = orders()[TEXT], [], [], 0
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        a, b, luck = rng.normal(size=(3, 300))
        table = pl.DataFrame({"a": a, "b": b, "y": a + b**2 + luck})
        noted = table.with_columns(note=texts.sample(300, seed=seed))
        plain, both = (runout.quality(each, target="y") for each in (table, noted))
        used += any(driver["source"] == "note" for driver in both.drivers)
        changes.append(both.metrics["rmse"]["value"] / plain.metrics["rmse"]["value"] - 1)
        verdicts.append(
            runout.quality(noted.select("note", bad=pl.col("y") > 2), target="bad").verdict
        )
    alone = {verdict: verdicts.count(verdict) for verdict in set(verdicts)}
    span = f"{np.mean(changes):+.1%} ({min(changes):+.1%} to {max(changes):+.1%})"
    return {"rmse change": span, "tables that use the text": used, **alone}


def leaks(tables: int = 200) -> dict:
    """The share of tables, of 1,000 units with a tenth bad, in which the note is left out."""
    texts, found = orders()[TEXT], {}
    for seed in range(tables):
        rng, note = np.random.default_rng(seed), texts.sample(1000, seed=seed)
        bad, luck = rng.random(1000) < 0.1, rng.random(1000)
        defects = rng.choice(["crazed", "porous", "dented", "burred", "warped", "pitted"], 1000)
        for name, added in {
            "no link": np.full(1000, ""),
            "a word with 70% risk": np.where(luck < np.where(bad, 0.5, 0.024), " chatter", ""),
            "a word with 90% risk": np.where(luck < np.where(bad, 0.5, 0.006), " chatter", ""),
            "scrapped on a fifth of the bad": np.where(bad & (luck < 0.2), " scrapped", ""),
            "six defects on half of the bad": np.where(bad & (luck < 0.5), " " + defects, ""),
        }.items():
            facts = pl.DataFrame({"note": note + pl.Series(added)})
            usable, _ = screen_texts(facts, np.arange(1000), 1.0 * bad, 2, bad, ())
            found[name] = found.get(name, 0) + (not usable["note"])
    return {name: count / tables for name, count in found.items()}


def million(count: int = 1_000_000) -> dict:
    """The excavators' texts, each with a job number and a tenth with a wrong letter."""
    rng = np.random.default_rng(0)
    text, at = pl.col(TEXT), pl.lit(pl.Series(rng.integers(1, 20, count)))
    letter = pl.Series(list("abcdefghijklmnopqrstuvwxyz")).gather(rng.integers(0, 26, count))
    slipped = text.str.head(at) + letter + text.str.slice(at + 1)
    job = pl.Series(rng.integers(0, 200_000, count)).cast(pl.String)
    spelled = pl.when(pl.Series(rng.random(count) < 0.1)).then(slipped).otherwise(text)
    texts = orders().sample(count, with_replacement=True, seed=0).select(spelled + " " + job)
    start = time.process_time()
    groups = group_texts(texts.to_series())
    return {
        "cpu": round(time.process_time() - start, 1),
        "GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2, 2),
        "distinct": texts.n_unique(),
        "groups": len(groups.names),
        "grouped": round(float(np.mean(groups.codes >= 0)), 2),
    }


if __name__ == "__main__":
    in_order = partial(systems, shuffle=False)
    run_chosen(
        {
            "million": million,
            "systems": systems,
            "in_order": in_order,
            "noise": noise,
            "leaks": leaks,
        }
    )
