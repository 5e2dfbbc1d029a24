"""Implements `--zeroshot_eval`, which measures how often an image's nearest neighbours include its own class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_harness import Params, Predict, Shard, Spread
from resnet_like.data.shards.shard_reader import DISTRACTOR

_SIMILARITIES_AT_ONCE = 2**24


def evaluate(predict: Predict, params: Params, spread: Spread) -> dict[str, float]:
    """Embeds the validation images, shared among the ranks, and returns their recall at each k."""
    labels, ranks = params.validation_images.labels, params.shard.count

    def embed(rank: int) -> NDArray[np.float32]:
        found: Any = np.zeros((0, 0), np.float32)
        filled = 0
        for images, _ in params.validation_batches(params.val_batch_size, Shard(rank, ranks)):
            batch = predict(images)["embedding"]
            if not filled:
                found = np.empty((len(labels[rank::ranks]), batch.shape[1]), np.float32)
            found[filled : filled + len(batch)] = batch
            filled += len(batch)
        return np.asarray(found)

    parts = [part for part in spread(embed, range(ranks)) if len(part)]
    embeddings = parts[0]
    if len(parts) > 1:
        embeddings = np.empty((len(labels), embeddings.shape[1]), np.float32)
        for rank, part in enumerate(parts):
            embeddings[rank::ranks] = part
    return recalls(embeddings, labels, params.recall_at_k, params.eval_similarity)


def recalls(
    embeddings: NDArray[np.float32], labels: NDArray[np.int64], ks: Sequence[int], similarity: str
) -> dict[str, float]:
    """Returns the recall at each k in `ks`, and modifies `embeddings` in place.

    Similarities are computed for a few queries at a time, which bounds the memory.
    """
    if similarity == "cosine":
        embeddings /= np.maximum(np.sqrt(_squared_lengths(embeddings)), 1e-12)[:, None]
        offsets = np.zeros(len(labels), np.float32)
    else:
        embeddings -= embeddings.mean(axis=0, dtype=np.float64)  # A large common offset would cost precision.
        offsets = _squared_lengths(embeddings) / 2

    queries, size = np.flatnonzero(labels != DISTRACTOR), max(1, _SIMILARITIES_AT_ONCE // len(labels))
    places = []
    for start in range(0, len(queries), size):
        rows = queries[start : start + size]
        scores = embeddings[rows] @ embeddings.T
        scores -= offsets
        places += [_first_match(row, query, labels) for row, query in zip(scores, rows, strict=True)]
    return {f"recall_at_{k}": float(np.mean(np.array(places) < k)) for k in ks}


def _first_match(scores: NDArray[np.float32], query: int, labels: NDArray[np.int64]) -> float:
    """Returns the number of other items that rank above the best item of the query's class. Ties go by index."""
    scores[query] = -np.inf
    matches = np.flatnonzero(labels == labels[query])
    best = matches[scores[matches].argmax()]
    if not np.isfinite(scores[best]):
        return np.inf
    return np.count_nonzero(scores[:best] >= scores[best]) + np.count_nonzero(scores[best:] > scores[best])


def _squared_lengths(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
