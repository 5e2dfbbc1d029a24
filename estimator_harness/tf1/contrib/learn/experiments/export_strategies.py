"""The strategies by which an `Experiment` exports after an evaluation."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator import gc

from estimator_harness.tf1.contrib.named_arguments import call_offering

_TIMESTAMP_DIGITS = 10


class ExportStrategy(NamedTuple):
    name: str
    export_fn: Callable[..., Any]
    strip_default_attrs: bool | None = None

    def export(self, estimator: Any, export_path: Any, checkpoint_path: Any = None, eval_result: Any = None) -> Any:
        offered = {
            "checkpoint_path": checkpoint_path,
            "eval_result": eval_result,
            "strip_default_attrs": self.strip_default_attrs,
        }
        return call_offering(self.export_fn, offered, estimator, export_path)


def make_export_strategy(
    serving_input_fn: Any,
    default_output_alternative_key: str | None = None,
    assets_extra: Any = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    strip_default_attrs: bool | None = None,
) -> ExportStrategy:
    options = {"assets_extra": assets_extra, "as_text": as_text}
    if default_output_alternative_key is not None:
        options["default_output_alternative_key"] = default_output_alternative_key

    def export_fn(
        estimator: Any, export_dir_base: Any, checkpoint_path: Any = None, strip_default_attrs: bool = False
    ) -> Any:
        folder = estimator.export_savedmodel(
            export_dir_base,
            serving_input_fn,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=strip_default_attrs,
            **options,
        )
        garbage_collect_exports(export_dir_base, exports_to_keep)
        return folder

    return ExportStrategy("Servo", export_fn, strip_default_attrs)


def garbage_collect_exports(export_dir_base: Any, exports_to_keep: int | None) -> None:
    if exports_to_keep is not None:
        for export in _newest_first(export_dir_base)[exports_to_keep:]:
            tf.gfile.DeleteRecursively(export.path)


def get_most_recent_export(export_dir_base: Any) -> Any:
    """Returns the `path` and the `export_version`, or None."""
    return next(iter(_newest_first(export_dir_base)), None)


def _newest_first(export_dir_base: Any) -> list[Any]:
    base = os.fsdecode(export_dir_base)
    names = (name.rstrip("/") for name in sorted(tf.gfile.ListDirectory(base), reverse=True))
    timestamps = (name for name in names if name.isdigit() and len(name) == _TIMESTAMP_DIGITS)
    return [gc.Path(tf.io.gfile.join(base, name), int(name)) for name in timestamps]
