"""The flags that absl and TensorFlow add to every program, which old command lines and flagfiles therefore contain."""

from collections.abc import Mapping
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import Flags, flag

_OWN_LOGGING = "the harness does its own logging, on stderr"
_NO_DEBUGGER = "start the harness with `python -m pdb -m estimator_harness` to debug it"
_NO_PROFILER = "start the harness with `python -m cProfile -m estimator_harness` to profile it"
_NOT_PASSED_ON = "the harness does not pass it on to TensorFlow"
_HELP = "Give --help or --helpfull by itself on the command line"
_CHECK = "Use --dry_run to check the flags without training"
_INSTEAD_OF = {
    **dict.fromkeys(("help", "helpshort", "helpfull", "helpxml"), _HELP),
    **dict.fromkeys(("only_check_args", "only_check_flags"), _CHECK),
}


class LibraryFlags(Flags):
    """These flags are accepted and not recorded. A workload's own flag of the same name takes precedence."""

    logtostderr: bool = flag(False, no_effect=_OWN_LOGGING)
    alsologtostderr: bool = flag(False, no_effect=_OWN_LOGGING)
    showprefixforinfo: bool = flag(True, no_effect=_OWN_LOGGING)
    stderrthreshold: str = flag("fatal", no_effect=_OWN_LOGGING)
    verbosity: str = flag("0", short="v", no_effect=_OWN_LOGGING)
    logger_levels: str = flag("", no_effect=_OWN_LOGGING)
    log_dir: str = flag("", no_effect=_OWN_LOGGING)

    pdb: bool = flag(False, no_effect=_NO_DEBUGGER)
    pdb_post_mortem: bool = flag(False, no_effect=_NO_DEBUGGER)
    run_with_pdb: bool = flag(False, no_effect=_NO_DEBUGGER)
    run_with_profiling: bool = flag(False, no_effect=_NO_PROFILER)
    profile_file: str = flag("", no_effect=_NO_PROFILER)
    use_cprofile_for_profiling: bool = flag(True, no_effect=_NO_PROFILER)

    help: bool = flag(False)
    helpshort: bool = flag(False)
    helpfull: bool = flag(False)
    helpxml: bool = flag(False)
    only_check_args: bool = flag(False)
    only_check_flags: bool = flag(False)

    op_conversion_fallback_to_while_loop: bool = flag(True, no_effect=_NOT_PASSED_ON)
    runtime_oom_exit: bool = flag(True, no_effect=_NOT_PASSED_ON)
    hbm_oom_exit: bool = flag(True, no_effect=_NOT_PASSED_ON)
    delta_threshold: float = flag(0.5, no_effect=_NOT_PASSED_ON)
    tt_check_filter: bool = flag(False, no_effect=_NOT_PASSED_ON)
    tt_single_core_summaries: bool = flag(False, no_effect=_NOT_PASSED_ON)

    # These steer only absl's test runner, which TensorFlow imports, so they never had an effect on training.
    test_random_seed: str = flag("")
    test_randomize_ordering_seed: str = flag("")
    test_srcdir: str = flag("")
    test_tmpdir: str = flag("")
    xml_output_file: str = flag("")


def refuse_actions(library_values: Mapping[str, Any]) -> None:
    """Raises `UsageError` for a flag such as `--helpxml`. absl would exit before training, so it cannot be ignored."""
    for name, advice in _INSTEAD_OF.items():
        if library_values.get(name):
            raise UsageError(f"--{name} is not supported here. {advice}.")
