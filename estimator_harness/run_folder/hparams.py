"""Reads and writes `hparams.json`, which holds the flags in force as one flat, sorted JSON object."""

from collections.abc import Mapping
from typing import Any

from estimator_harness.base import strict_json
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.storage import files

FILE_NAME = "hparams.json"
ORIGINAL_FILE_NAME = "hparams.original.json"
"""The name of an exact copy of the `hparams.json` that another trainer left in the folder."""

# A trainer that dumps all of `FLAGS` also writes these flags of absl and TensorFlow.
_LIBRARY_FLAGS = frozenset(
    {
        *("?", "h", "help", "helpfull", "helpshort", "helpxml", "only_check_args", "flagfile", "undefok"),
        *("alsologtostderr", "log_dir", "logger_levels", "logtostderr", "showprefixforinfo", "stderrthreshold"),
        *("v", "verbosity", "pdb", "pdb_post_mortem", "run_with_pdb", "profile_file", "run_with_profiling"),
        *("use_cprofile_for_profiling", "op_conversion_fallback_to_while_loop", "runtime_oom_exit", "hbm_oom_exit"),
        *("test_random_seed", "test_randomize_ordering_seed", "test_srcdir", "test_tmpdir", "xml_output_file"),
    }
)


def describes_a_run(record: Mapping[str, Any]) -> bool:
    """Returns whether an `hparams.json` records a run's flags. Other programs write files of that name too."""
    return "model_dir" in record


def is_library_flag(name: str) -> bool:
    return name in _LIBRARY_FLAGS


def read(model_dir: AnyPath) -> dict[str, Any]:
    return strict_json.read_object(model_dir / FILE_NAME)


def write(model_dir: AnyPath, values: Mapping[str, Any]) -> None:
    files.write(model_dir / FILE_NAME, as_text(values))


def as_text(values: Mapping[str, Any]) -> str:
    return strict_json.to_json(values, indent=2, sort_keys=True) + "\n"


def keep_original(model_dir: AnyPath) -> None:
    """Copies another trainer's `hparams.json` to `hparams.original.json`, unless a copy exists."""
    if (model_dir / FILE_NAME).exists() and not (model_dir / ORIGINAL_FILE_NAME).exists():
        files.write(model_dir / ORIGINAL_FILE_NAME, (model_dir / FILE_NAME).read_bytes())
