"""What `--hooks` prints on stdout, in the original trainer's format."""

import datetime
from collections.abc import Mapping
from typing import Any

from estimator_harness import Log

_LOGGED = ("cross_entropy", "learning_rate", "train_accuracy", "train_ece")


class HookLines(Log):
    def row(self, row: Mapping[str, Any]) -> None:
        if self.params.hooks and row["split"] == "train":
            now = datetime.datetime.now().isoformat(sep=" ", timespec="milliseconds")
            print(f"{now} I: " + ", ".join(f"{name} = {row[name]:.8g}" for name in _LOGGED), flush=True)
