"""Makes a `BestExporter` remember its best result, so that a later launch never exports a worse model over it.

Each decision to export is written to the run folder before the export begins. Deciding again on the same evaluation
gives the same answer and leaves one export, wherever a kill has fallen.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from estimator_harness.base.console import warn
from estimator_harness.base.import_hooks import after_import
from estimator_harness.base.paths import AnyPath, as_path, children
from estimator_harness.run_folder import resume_points
from estimator_harness.run_folder.storage import files, plain_data

_Result = Mapping[str, Any]


@dataclass(frozen=True)
class _Record:
    """The decisions to export that were made for one folder of exports."""

    evaluations: list[str] = field(default_factory=list)
    """A digest of the step and the result of each evaluation that was the best in its time, from oldest to newest."""
    best: _Result | None = None
    beaten: _Result | None = None
    """The result that was the best before `best`."""
    version_before: int = 0
    """The newest export's version when `best` was chosen. Any later export is one of `best`."""
    is_exported: bool = True


@functools.cache
def remember_best_exports() -> None:
    """Patches the exporters of the Estimator package, now or when it is imported."""
    after_import("tensorflow_estimator", _patch)


def _patch(package: Any) -> None:
    api = package.estimator
    api.BestExporter.export = functools.wraps(api.BestExporter.export)(_export_if_best)
    for kind in (api.BestExporter, api.FinalExporter, api.LatestExporter):
        kind.export = _clearing_leftovers(kind.export)


def _clearing_leftovers(export: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `export` to first delete the half-written exports that kills have left, which nothing else collects."""

    @functools.wraps(export)
    def wrapped(self: Any, estimator: Any, export_path: Any, *arguments: Any, **named: Any) -> Any:
        for leftover in children(_path(export_path), "temp-" + "[0-9]" * 10):
            _delete(leftover)
        return export(self, estimator, export_path, *arguments, **named)

    return wrapped


def _export_if_best(
    self: Any, estimator: Any, export_path: Any, checkpoint_path: Any, eval_result: Any, is_the_final_export: bool
) -> Any:
    model_dir, exports = _path(estimator.model_dir).resolve(), _path(export_path).resolve()
    place = str(exports).removeprefix(f"{model_dir}/")  # This stays the same if the run folder moves.
    path = model_dir / resume_points.FOLDER / f"best-{_digest(place)}"
    result, versions = _plain_part(eval_result), _versions(exports)
    evaluation = _digest([os.fsdecode(checkpoint_path or "").rpartition("/")[2], result])
    record = _read(path) if versions or self._has_exported else _Record()
    if record is None:
        record = _Record(best=_best_in_events(self, model_dir, result) if versions else None)
        _write(path, record)

    def export() -> Any:
        return self._saved_model_exporter.export(
            estimator, export_path, checkpoint_path, eval_result, is_the_final_export
        )

    if evaluation in record.evaluations[:-1]:
        # Training has gone back to an older checkpoint. The call is made as before, but a better export exists.
        export()
        _delete_exports(exports, set(_versions(exports)) - set(versions))
        return None

    is_repeated = evaluation in record.evaluations
    was_cut = not record.is_exported and max(versions, default=0) <= record.version_before
    rival = record.beaten if is_repeated or was_cut else record.best
    self._best_eval_result, self._has_exported = rival, rival is not None
    if rival is not None and not self._compare_fn(best_eval_result=rival, current_eval_result=eval_result):
        return None

    if not is_repeated:
        record = _Record([*record.evaluations, evaluation], result, rival, max(versions, default=0), is_exported=False)
        _write(path, record)
    exported = export()
    _delete_exports(exports, {version for version in _versions(exports)[:-1] if version > record.version_before})
    _write(path, replace(record, is_exported=True))
    self._best_eval_result, self._has_exported = eval_result, True
    if exports.exists():
        self._garbage_collect_exports(export_path)
    return exported


def _read(path: AnyPath) -> _Record | None:
    try:
        return _Record(**plain_data.decode(path.read_bytes()))
    except (FileNotFoundError, plain_data.Damaged):
        return None


def _write(path: AnyPath, record: _Record) -> None:
    files.write(path, plain_data.encode(vars(record)))


def _plain_part(result: _Result | None) -> dict[str, Any]:
    kept = {}
    for name in sorted(result or {}, key=str):
        try:
            plain_data.encode(result[name])  # type: ignore[index]
            kept[name] = result[name]  # type: ignore[index]
        except plain_data.NotPlain:
            warn(f"The BestExporter cannot remember {name!r} of its best result, which is not plain data.")
    return kept


def _best_in_events(exporter: Any, model_dir: AnyPath, current: _Result) -> _Result | None:
    """Returns the best of the evaluations before `current`, for exports that were made without a record."""
    step = current.get("global_step")
    best = None
    for result in _evaluations_like(current, model_dir, exporter._event_file_pattern):
        if step is None or result["global_step"] != step:
            with contextlib.suppress(KeyError, ValueError):  # The event lacks a metric that is compared.
                is_better = exporter._compare_fn(best_eval_result=best or current, current_eval_result=result)
                best = result if is_better or best is None else best
    return best


def _evaluations_like(current: _Result, model_dir: AnyPath, pattern: str | None) -> list[_Result]:
    """Returns the evaluations in the folder that holds `current`, whatever its name, or else those of `pattern`."""
    import numpy as np
    import tensorflow as tf

    def is_current(result: _Result) -> bool:
        return all(np.all(np.float32(current[name]) == np.float32(result[name])) for name in result if name in current)

    for folder in children(model_dir, "eval*"):
        results = [result for path in children(folder, "*.tfevents.*") for result in _results_in(str(path))]
        if any(map(is_current, results)):
            return results
    paths = tf.io.gfile.glob(os.path.join(str(model_dir), pattern)) if pattern else []  # noqa: PTH118
    return [result for path in sorted(paths) for result in _results_in(path)]


def _results_in(event_file: str) -> Iterator[_Result]:
    import tensorflow as tf

    with contextlib.suppress(tf.errors.DataLossError):  # A kill may have cut the last event short.
        for event in tf.compat.v1.train.summary_iterator(event_file):
            if scalars := {
                each.tag: each.simple_value for each in event.summary.value if each.HasField("simple_value")
            }:
                yield {**scalars, "global_step": event.step}


def _versions(exports: AnyPath) -> list[int]:
    return [int(path.name) for path in children(exports) if re.fullmatch("[0-9]{10}", path.name)]


def _delete_exports(exports: AnyPath, versions: set[int]) -> None:
    for version in versions:
        _delete(exports / str(version))


def _delete(folder: AnyPath) -> None:
    import tensorflow as tf

    with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.rmtree(str(folder))


def _path(text: Any) -> AnyPath:
    return as_path(os.fsdecode(text))


def _digest(value: object) -> str:
    return hashlib.sha256(plain_data.encode(value)).hexdigest()[:16]
