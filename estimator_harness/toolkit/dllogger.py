"""Writes NVIDIA dllogger's formats, which users' scripts parse: `DLL` lines on stdout and `DLLL` lines in a file."""

import codecs
import datetime
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.toolkit.output_files import check_output_folder


class DLLogger:
    """Logs metrics in the formats of NVIDIA's dllogger. Creating a logger creates its file.

    Args:
        path: The file for the `DLLL` JSON lines, or None to write no file.
        append: Whether to continue an existing file instead of emptying it.
        stdout: Whether to print a `DLL` line on stdout for each call of `log`.
        step_format: The `str.format` template that shows the step on stdout.
    """

    def __init__(self, path: AnyPath | None, *, append: bool, stdout: bool = True, step_format: str = "{}") -> None:
        self._path = path
        self._stdout = stdout
        self._step_format = step_format
        self._units: dict[str, str | None] = {}
        self._began = datetime.datetime.now()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._write("", "ab" if append else "wb")

    def declare(self, units: Mapping[str, str | None]) -> None:
        """Declares the unit of each metric, or None for no unit, and writes a `METADATA` record for each."""
        self._units |= units
        for metric, unit in units.items():
            record = self._record(datetime.datetime.now(), ("timestamp", "elapsedtime", "datetime"))
            self._write_record({**record, "type": "METADATA", "metric": metric, "metadata": {"unit": unit}})

    def log(self, step: object, data: Mapping[str, Any]) -> None:
        """Logs the metrics in `data` for a step, which may be a number, a tuple or any other label."""
        now = datetime.datetime.now()
        record = self._record(now, ("timestamp", "datetime", "elapsedtime"))
        self._write_record({**record, "type": "LOG", "step": step, "data": dict(data)})
        if self._stdout:
            items = " ".join(f"{key} : {value} {self._units.get(key) or ''}" for key, value in data.items())
            print(f"DLL {record['datetime']} - {self._step_format.format(step)} {items}", flush=True)

    def _record(self, now: datetime.datetime, order: tuple[str, ...]) -> dict[str, str]:
        times = {
            "timestamp": str(now.timestamp()),
            "datetime": now.isoformat(" ", "microseconds"),
            "elapsedtime": str((now - self._began).total_seconds()),
        }
        return {name: times[name] for name in order}

    def _write_record(self, record: Mapping[str, Any]) -> None:
        self._write(f"DLLL {json.dumps(record, default=str)}\n", "ab")

    def _write(self, text: str, mode: str) -> None:
        if self._path:
            with self._path.open(mode) as file:
                file.write(text.encode())


def is_json_log(path: AnyPath) -> bool:
    """Returns whether a file starts with a dllogger `DLLL` line."""
    with path.open("rb") as file:
        return bool(file.read(8).removeprefix(codecs.BOM_UTF8).startswith(b"DLLL "))


def check_log_file(path: AnyPath, flag: str, run_folder: AnyPath) -> None:
    """Checks that a dllogger file can be written at `path` without replacing a file of another kind.

    Call this before any work, since a benchmark writes its only line at the end.

    Args:
        path: The log file, which need not exist.
        flag: The flag that names the file, as the error message should show it.
        run_folder: The run folder, which `path` must not be, even if the folder does not exist yet.

    Raises:
        UsageError: The path is a folder, is not writable, or holds something other than a dllogger log.
    """
    if path.is_dir() or path.resolve() == run_folder.resolve():
        raise UsageError(f"{flag} names the folder {path}, and must name a file, such as {path / 'log.json'}.")
    if path.is_file() and path.stat().st_size and not is_json_log(path):
        raise UsageError(f"{flag} would replace {path}, which is not such a log. Name another file.")
    if not path.exists():
        check_output_folder(path.parent, flag)
    elif isinstance(path, Path) and not os.access(path, os.W_OK):
        raise UsageError(f"{flag}: {path} is read-only. Make it writable, or name another file.")
