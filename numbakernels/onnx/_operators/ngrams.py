"""TfIdfVectorizer, which counts n-grams of integers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.numpy_steps import numpy_step
from ..._operations.arguments import one_of


@numpy_step
def _count_ngrams(
    x: np.ndarray,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> np.ndarray:
    """The pool lists the n-grams by their length, and `ngram_counts` says where each length starts."""
    mode, pools = one_of("mode", mode, ("TF", "IDF", "TFIDF")), np.split(np.array(pool_int64s), ngram_counts[1:])
    grams = [tuple(gram) for length, pool in enumerate(pools, 1) for gram in pool.reshape(-1, length).tolist()]
    columns, counts = dict(zip(grams, ngram_indexes, strict=True)), np.zeros((*x.shape[:-1], max(ngram_indexes) + 1))
    for row in np.ndindex(x.shape[:-1]):
        tokens = x[row].tolist()
        for length in range(min_gram_length, max_gram_length + 1):
            for step in range(1, max_skip_count + 2 if length > 1 else 2):
                runs = zip(*(tokens[place * step :] for place in range(length)), strict=False)
                np.add.at(counts[row], [columns[run] for run in runs if run in columns], 1)
    factors = np.ones(counts.shape[-1])
    if weights and mode != "TF":
        factors[ngram_indexes] = weights
    return ((counts > 0 if mode == "IDF" else counts) * factors).astype(np.float32)


OPERATORS: dict[str, Callable[..., Any]] = {"TfIdfVectorizer": _count_ngrams}
