"""Whether the picks help: labelling, training, curation and retrieval, beside the usual methods."""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from common import banking, data_file, header, race, row
from corpora import encode, fashion
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import handful

SEEDS = range(200, 205)
warnings.simplefilter("ignore")


def questions() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """banking77's embeddings, classes and texts."""
    table = pd.read_csv(data_file("tables/banking77_train.csv"))
    return banking(), table["category"].factorize()[0], table["text"].to_numpy()


def images() -> tuple[np.ndarray, np.ndarray]:
    """15,000 of Fashion-MNIST's images, as unit vectors of 100 principal components."""
    X, y = (part[:15_000] for part in fashion())
    X = PCA(100, random_state=0).fit_transform(X)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def splits(X: np.ndarray, y: np.ndarray):
    """For each seed: a generator, four fifths of the rows, their classes, and accuracy on the rest."""
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        test, pool = np.split(rng.permutation(len(X)), [len(X) // 5])
        yield rng, X[pool], y[pool], lambda model, test=test: model.score(X[test], y[test])


def trained(X: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> LogisticRegression:
    weight = None if weight is None else weight / weight.mean()
    return LogisticRegression(C=30, max_iter=300).fit(X, y, weight)


def k_means(
    X: np.ndarray, k: int, rng: np.random.Generator, weight=None
) -> tuple[np.ndarray, np.ndarray]:
    """The row nearest to each centre within its own cluster, and the clusters' sizes."""
    model = KMeans(k, n_init=1, random_state=int(rng.integers(1000))).fit(X, sample_weight=weight)
    order = np.lexsort(
        (np.linalg.norm(X - model.cluster_centers_[model.labels_], axis=1), model.labels_)
    )
    _, first, sizes = np.unique(model.labels_[order], return_index=True, return_counts=True)
    return order[first], sizes


def table(results: dict, *columns: str, digits: int = 1) -> None:
    """Each method's mean ± standard deviation over the seeds."""
    header(*columns)
    for name, runs in results.items():
        cells = zip(np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1), strict=True)
        places = np.broadcast_to(digits, len(runs[0]))
        row(
            name,
            *(
                f"{mean:.{p}f} ± {spread:.{p}f}"
                for (mean, spread), p in zip(cells, places, strict=True)
            ),
        )


def next_batch(
    method: str, X: np.ndarray, done: np.ndarray, doubt, k: int, rng: np.random.Generator
):
    free = np.setdiff1d(np.arange(len(X)), done)
    if method.startswith("handful"):
        is_scored = "scores" in method and doubt is not None
        steering = {"scores": doubt, "score_weight": 0.25} if is_scored else {}
        return handful.select(X, k, similarity="cosine", given=done, **steering).indices
    if method == "k-means and the nearest row" or (method.startswith("k-means") and doubt is None):
        return free[k_means(X[free], k, rng)[0]]
    if method == "random rows" or doubt is None:
        return rng.choice(free, k, replace=False)
    free = free[np.argsort(-doubt[free])]
    return free[:k] if method == "margin sampling" else free[k_means(X[free[: 10 * k]], k, rng)[0]]


def labelling() -> None:
    methods = [
        "random rows",
        "margin sampling",
        "k-means and the nearest row",
        "k-means on the uncertain rows",
    ]
    methods += ["handful, `given=`", "handful, `given=` and `scores=`"]
    results = defaultdict(lambda: [[] for _ in SEEDS])
    for rows, k in ((questions()[:2], 77), (images(), 50)):
        for i, (rng, X, y, accuracy) in enumerate(splits(*rows)):
            for method in methods:
                done, doubt = np.empty(0, int), None
                for _ in range(6):
                    done = np.append(done, next_batch(method, X, done, doubt, k, rng))
                    chances = np.sort((model := trained(X[done], y[done])).predict_proba(X), axis=1)
                    doubt = chances[:, -2] - chances[:, -1]
                results[method][i].append(100 * accuracy(model))
    table(
        results,
        "accuracy in %, after six rounds",
        "banking77, 77 a round",
        "Fashion-MNIST, 50 a round",
    )


def coresets() -> None:
    for name, rows in (("banking77", questions()[:2]), ("Fashion-MNIST", images())):
        results, whole = defaultdict(lambda: [[] for _ in SEEDS]), []
        for i, (rng, X, y, accuracy) in enumerate(splits(*rows)):
            whole.append(100 * accuracy(trained(X, y)))
            for share in (0.01, 0.1, 0.3):
                picks = handful.select(X, share, similarity="cosine", groups=y, within_groups=True)
                members = [
                    (np.flatnonzero(y == label), len(own))
                    for label, own in picks.by_group().items()
                ]
                centres = [(own, *k_means(X[own], k, rng)) for own, k in members]
                for method, (chosen, weight) in {
                    "random rows": (rng.choice(len(X), len(picks), replace=False), None),
                    "random rows of each class": (
                        np.concatenate([rng.permutation(own)[:k] for own, k in members]),
                        None,
                    ),
                    "k-means in each class, weighted": (
                        np.concatenate([own[nearest] for own, nearest, _ in centres]),
                        np.concatenate([sizes for *_, sizes in centres]),
                    ),
                    "handful, weighted": (picks.indices, picks.weights),
                    "handful, unweighted": (picks.indices, None),
                }.items():
                    results[method][i].append(100 * accuracy(trained(X[chosen], y[chosen], weight)))
        table(
            results, f"accuracy in % on {name} (all rows: {np.mean(whole):.1f})", "1%", "10%", "30%"
        )


def with_near_copies(
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """3,000 questions, 500 of them good ones reworded: embeddings, originals, quality and lengths."""
    texts = rng.permutation(questions()[2])[:2500]
    words = np.array([len(text.split()) for text in texts])
    quality = np.clip(3 + 0.5 * np.log(words / 10) + rng.normal(size=2500), 1, 5)
    source = np.append(
        np.arange(2500), rng.choice(np.flatnonzero(quality > 4), 125, replace=False).repeat(4)
    )
    changes = [
        lambda text: f"Hi, {text}",
        lambda text: f"{text} Thanks.",
        lambda text: text.rstrip("?."),
        lambda text: f"{text} Please help.",
    ]
    X = encode([*texts, *(changes[i % 4](texts[own]) for i, own in enumerate(source[2500:]))])
    return X, source, quality[source] + 0.02 * rng.normal(size=3000), words[source]


def filtered(
    X: np.ndarray, quality: np.ndarray, costs: np.ndarray, budget: float, most: float
) -> list[int]:
    """Go down the scores, and skip a row whose cosine to a kept one is over `most`."""
    kept = []
    for own in np.argsort(-quality):
        if costs[own] <= budget and (X[kept] @ X[own] < most).all():
            kept.append(own)
            budget -= costs[own]
    return kept


def curation() -> None:
    by_count, by_words = defaultdict(list), defaultdict(list)
    for rng in map(np.random.default_rng, SEEDS):
        X, source, quality, words = with_near_copies(rng)

        def measures(picks) -> list[float]:
            return [
                len(picks) - len(set(source[picks])),
                quality[picks].mean(),
                (X[picks] @ X.T).max(axis=0).mean(),
            ]

        options = {"similarity": "cosine", "scores": quality}
        by_count["random rows"].append(measures(rng.choice(3000, 250, replace=False)))
        by_count["k-means and the nearest row"].append(measures(k_means(X, 250, rng)[0]))
        for most in (2, 0.9, 0.8):
            name = "the best scores" if most > 1 else f"sort, and skip over cosine {most}"
            by_count[name].append(measures(filtered(X, quality, words * 0 + 1, 250, most)))
            by_words[name].append(measures(filtered(X, quality, words, 3000, most)))
        for weight in (0.25, 0.5, 0.75, 0.95):
            name, options["score_weight"] = f"handful, `score_weight={weight}`", weight
            by_count[name].append(measures(handful.select(X, 250, **options).indices))
            by_words[name].append(
                measures(handful.select(X, costs=words, budget=3000, **options).indices)
            )
    for results, name in ((by_count, "250 of 3,000 rows"), (by_words, "3,000 words")):
        table(results, name, "near-copies", "mean quality", "coverage", digits=(1, 2, 3))


def passages() -> None:
    import pyversity

    (everything, y, _), results = questions(), defaultdict(list)
    for rng in map(np.random.default_rng, SEEDS):
        found = defaultdict(list)
        for asked in rng.integers(len(y), size=100):
            query = everything[asked]
            source = np.setdiff1d(np.argsort(-everything @ query)[:151], asked)[:150]
            source = np.append(
                source, rng.choice(source[np.argsort(-everything[source] @ query)[:40]], 50)
            )
            X, relevance = everything[source], everything[source] @ query
            chosen = {
                "random rows": rng.choice(200, 8, replace=False),
                "k-means and the nearest row": k_means(X, 8, rng)[0],
            }
            for strategy, levels in (("mmr", (0.7, 0.5, 0.4, 0.3)), ("dpp", (0.8, 0.5, 0.2))):
                for level in levels:
                    picks = pyversity.diversify(
                        X, relevance, 8, strategy=strategy, diversity=level
                    ).indices
                    chosen[f"{strategy.upper()}, diversity {level}"] = picks
            for weight in (0.1, 0.25, 0.5, 0.75, 0.95):
                picks = handful.select(X, 8, similarity="cosine", query=query, score_weight=weight)
                chosen[f"handful, `score_weight={weight}`"] = picks.indices
            for name, picks in chosen.items():
                has_copy, on_topic = (
                    len(set(source[picks])) < 8,
                    np.mean(y[source[picks]] == y[asked]),
                )
                found[name].append(
                    [
                        100 * has_copy,
                        100 * on_topic,
                        relevance[picks].mean(),
                        (X[picks] @ X.T).max(axis=0).mean(),
                    ]
                )
        for name, runs in found.items():
            results[name].append(np.mean(runs, axis=0))
    table(
        results,
        "8 of 200 passages",
        "% with a copy",
        "% on topic",
        "relevance",
        "coverage",
        digits=(0, 0, 3, 3),
    )


def request() -> None:
    import pyversity
    from corpora import wide_glosses

    query, *X = wide_glosses(201)
    X, twin = np.array(X), np.array(X)
    header("8 of 200 × 768 for a query", "handful ms", "MMR ms", "200 × 200 product ms")
    calls = [
        lambda: handful.select(X, 8, similarity="cosine", query=query),
        lambda: pyversity.diversify(X, X @ query, 8, strategy="mmr"),
        lambda: X @ twin.T,
    ]
    row("", *(1e3 * own for own in race(*calls, rounds=2000)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["labelling", "coresets", "curation", "passages", "request"]:
        globals()[part]()
