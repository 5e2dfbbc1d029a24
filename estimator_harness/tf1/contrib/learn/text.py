"""Turns texts into rows of ids. The attributes have their old names, which pickles hold and scripts read.

Saved vocabularies also hold this module's name, so the module must not be moved or renamed.
"""

import collections
import pickle
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.learn.vocabulary_file import load_processor

_ACRONYM, _CAMEL_CASE_PART, _WORD = r"[A-Z]{2,}(?![a-z])", r"[A-Z][a-z]+(?=[A-Z])", r"['\w-]+"
TOKENIZER_RE = re.compile(f"{_ACRONYM}|{_CAMEL_CASE_PART}|{_WORD}")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    yield from map(TOKENIZER_RE.findall, iterator)


class CategoricalVocabulary:
    """Numbers categories as they come, until it is frozen. The id 0 is for unknown ones."""

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token = unknown_token
        self._support_reverse = support_reverse
        self._freq: dict[Any, int] = collections.defaultdict(int)
        self._freeze = False
        self._number([])

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if not self._freeze and category not in self._mapping:
            self._mapping[category] = len(self)
            if self._support_reverse:
                self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category) > 0:
            self._freq[category] = self._freq.get(category, 0) + count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps the categories whose counts lie strictly between the bounds, and numbers the commonest first."""
        counts = self._freq
        kept = [each for each in counts if min_frequency < counts[each] and not 0 < max_frequency <= counts[each]]
        kept.sort(key=lambda each: (-counts[each], isinstance(each, str), each))
        self._freq = {each: counts[each] for each in kept}
        self._number(kept)

    def reverse(self, class_id: int) -> Any:
        if not self._support_reverse:
            raise ValueError("This vocabulary was made with support_reverse=False.")
        return self._reverse_mapping[class_id]

    def _number(self, categories: list[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {category: index for index, category in enumerate(self._reverse_mapping)}


class VocabularyProcessor:
    def __init__(
        self, max_document_length: int, min_frequency: int = 0, vocabulary: Any = None, tokenizer_fn: Any = None
    ) -> None:
        self.max_document_length = max_document_length
        self.min_frequency = min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[Any], unused_y: Any = None) -> "VocabularyProcessor":
        for document in self._tokenizer(raw_documents):
            for word in document:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def fit_transform(self, raw_documents: Iterable[Any], unused_y: Any = None) -> Iterator[Any]:
        return self.fit(raw_documents).transform(raw_documents)

    def transform(self, raw_documents: Iterable[Any]) -> Iterator[Any]:
        for document in self._tokenizer(raw_documents):
            ids = [self.vocabulary_.get(word) for word in list(document)[: self.max_document_length]]
            yield _padded(ids, self.max_document_length, np.int64)

    def reverse(self, documents: Iterable[Any]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: Any) -> None:
        with tf.gfile.GFile(filename, "wb") as file:
            file.write(pickle.dumps(self, protocol=3))

    @classmethod
    def restore(cls, filename: Any) -> Any:
        with tf.gfile.GFile(filename, "rb") as file:
            return load_processor(file.read(), VocabularyProcessor, CategoricalVocabulary, tokenizer)


class ByteProcessor:
    def __init__(self, max_document_length: int) -> None:
        self.max_document_length = max_document_length

    def fit(self, x: Any) -> None:
        """Does nothing, since bytes need no vocabulary."""

    def transform(self, x: Iterable[str | bytes]) -> Iterator[Any]:
        for document in x:
            yield _padded(list(tf.compat.as_bytes(document)), self.max_document_length, np.uint8)

    fit_transform = transform

    def reverse(self, x: Iterable[Any]) -> Iterator[str]:
        """Yields the text of each row. As in 1.15, a row that is not valid UTF-8 becomes the empty text."""
        for row in x:
            try:
                yield row.astype(np.uint8).tobytes().rstrip(b"\0").decode()
            except UnicodeDecodeError:
                yield ""


def _padded(ids: list[int], length: int, dtype: Any) -> Any:
    row = np.zeros(length, dtype)
    row[: len(ids)] = ids[:length]
    return row
