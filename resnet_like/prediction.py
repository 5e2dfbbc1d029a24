"""`--predict_dir`: the top classes of new images, on stdout and as CSV."""

import csv
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import Params, UsageError, as_path, tell, write_output
from resnet_like.data.catalog import DATASETS
from resnet_like.data.class_names import UNUSED, read_names
from resnet_like.flags import predictions_file


class Guess(NamedTuple):
    label: int
    name: str
    probability: float


class Classified(NamedTuple):
    file: str
    guesses: list[Guess]
    """The likeliest first."""


def class_names(params: Params) -> list[str]:
    """From `--label_file`, else from the checkpoint's record. Without either, a class goes by its label."""
    count, names = params.num_classes, list(params.trained_on.get("class_names", ()))
    if params.label_file:
        has_unused_class = names[:1] == [UNUSED] or count == DATASETS["imagenet"].classes
        names = read_names(as_path(params.label_file))
        if len(names) == count - 1 and has_unused_class:
            names.insert(0, UNUSED)
        elif len(names) == count + 1 and names[0] == UNUSED:
            del names[0]
        if len(names) != count:
            raise UsageError(
                f"--label_file={params.label_file} has {len(names)} lines for {count} classes. Give each class a line."
            )
    return [*names, *map(str, range(len(names), count))]


def classify(predict: Callable[[Any], Any], params: Params, batch_size: int) -> Iterator[Classified]:
    names, files = class_names(params), map(params.validation_images.describe, range(len(params.validation_images)))
    for images, _ in params.validation_batches(batch_size):
        for row in predict(images)["probabilities"]:
            labels = np.argsort(-row, kind="stable")[: params.top_k]
            yield Classified(next(files), [Guess(int(label), names[label], float(row[label])) for label in labels])


def show_top_classes(predict: Callable[[Any], Any], params: Params, batch_size: int) -> None:
    results = []
    for result in classify(predict, params, batch_size):
        results.append(result)
        guesses = ", ".join(f"{guess.name} {guess.probability:.1%}" for guess in result.guesses)
        show(f"{result.file}: {guesses}")
    write_table(results, params)


def show(line: str) -> None:
    """A file's name may hold anything, and the reader may have left."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(" ".join(line.splitlines()).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_table(results: Sequence[Classified], params: Params) -> None:
    text = io.StringIO()
    table, ranks = csv.writer(text, lineterminator="\n"), range(1, len(results[0].guesses) + 1)
    table.writerow(["file", *(f"{column}_{rank}" for rank in ranks for column in ("label", "class", "probability"))])
    for file, guesses in results:
        table.writerow([file, *(cell for label, name, share in guesses for cell in (label, name, f"{share:.6g}"))])
    path = predictions_file(params)
    write_output(path, text.getvalue().encode(errors="surrogateescape"))
    tell(f"Wrote the classes of {len(results)} image(s) to {path}.")
