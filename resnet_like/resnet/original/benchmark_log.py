"""The Assemble-ResNet trainer's benchmark logger: lines on stdout, or `benchmark_run.log` and `metric.log`."""

import datetime
import json
import math
import os
import platform
import sys
from collections.abc import Mapping
from typing import Any

from estimator_harness import Params, as_path, write_file
from resnet_like.resnet.original.flags import FILE_LOGGER
from resnet_like.results import write_without_replacing

_VALUE_KEYS = {bool: "bool_value", int: "long_value", float: "float_value"}


def print_line(message: str) -> None:
    """Prints a message with a timestamp, in the original trainer's format."""
    print(f"{datetime.datetime.now().isoformat(sep=' ', timespec='milliseconds')} I: {message}", flush=True)


class BenchmarkLog:
    """Logs metrics to stdout or to `metric.log`.

    With the file logger, the constructor also writes `benchmark_run.log`. A launch that only evaluates never replaces
    an existing one.
    """

    def __init__(self, params: Params, *, trains: bool = True) -> None:
        writes_files = params.benchmark_logger_type == FILE_LOGGER and params.benchmark_log_dir
        self._folder = as_path(params.benchmark_log_dir) if writes_files else None
        if self._folder:
            write = write_file if trains else write_without_replacing
            write(self._folder / "benchmark_run.log", json.dumps(_run_record(params)) + "\n")

    def evaluation(self, row: Mapping[str, Any]) -> None:
        if self._folder:  # The harness itself prints the row on the console.
            self.metrics({name: value for name, value in row.items() if name not in ("step", "split")}, row["step"])

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        rest: dict[str, Any] = {"unit": None, "global_step": step, "timestamp": _now(), "extras": []}
        lines = [
            json.dumps({"name": name, "value": value if math.isfinite(value) else None, **rest})
            for name, value in values.items()
        ]
        if not self._folder:
            for line in lines:
                print_line(f"Benchmark metric: {line}")
            return
        with (self._folder / "metric.log").open("ab") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())


def _run_record(params: Params) -> dict[str, Any]:
    flags = params.recorded_flags
    return {
        "model_name": "resnet",
        "dataset": {"name": (params.dataset_name or "") + "-synthetic" * params.use_synthetic_data},
        "test_id": flags["benchmark_test_id"],
        "run_date": _now(),
        "machine_config": {
            "cpu_info": {"num_cores": os.cpu_count(), "cpu_info": platform.machine()},
            "gpu_info": {"count": params.num_gpus},
        },
        "tensorflow_version": {"version": sys.modules["tensorflow"].__version__},
        "run_parameters": [_parameter(name, value) for name, value in flags.items()],
    }


def _parameter(name: str, value: Any) -> dict[str, Any]:
    key = _VALUE_KEYS.get(type(value), "string_value")
    return {"name": name, key: value if key in ("long_value", "float_value") else str(value)}


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
