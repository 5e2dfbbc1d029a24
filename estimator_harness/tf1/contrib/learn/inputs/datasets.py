"""Readers of small data sets that are on the disk already. Nothing is downloaded."""

import csv
import os
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported


class Dataset(NamedTuple):
    data: Any
    target: Any


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def maybe_download(filename: str, work_directory: Any, source_url: str) -> str:
    path: str = tf.io.gfile.join(os.fspath(work_directory), filename)
    if not tf.gfile.Exists(path):
        raise Unsupported(f"tf.contrib.learn no longer downloads data. Fetch {source_url}, and save it as {path}.")
    return path


def load_csv_with_header(filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1) -> Dataset:
    return _table(_rows(filename)[1:], target_dtype, features_dtype, target_column)


def load_csv_without_header(filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1) -> Dataset:
    return _table(_rows(filename), target_dtype, features_dtype, target_column)


def _rows(filename: Any) -> list[list[str]]:
    with tf.gfile.GFile(filename) as file:
        return list(csv.reader(file))


def _table(rows: list[list[str]], target_dtype: Any, features_dtype: Any, target_column: int) -> Dataset:
    targets = [row.pop(target_column) for row in rows]
    return Dataset(np.array(rows, features_dtype), np.array(targets, target_dtype))
