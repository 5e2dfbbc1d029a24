"""The flags, short names and defaults that exist only for the Assemble-ResNet trainer's command lines."""

from estimator_harness import Flags, UsageError, flag

FILE_LOGGER = "BenchmarkFileLogger"

_NEVER_USED = "the original trainer never used it either"
_NO_BIGQUERY = "nothing is sent to BigQuery"
_HOOKS = ("LoggingTensorHook", "LoggingMetricHook", "ExamplesPerSecondHook", "ProfilerHook")

COMMON_DEFAULTS = {"model_dir": "/tmp", "data_dir": "/tmp", "keep_checkpoint_max": 20, "keep_ckpt_every_eval": True}
COMMON_SHORT_NAMES = {
    "md": "model_dir",
    "dd": "data_dir",
    "ed": "export_dir",
    "ng": "num_gpus",
    "ara": "all_reduce_alg",
    "inter": "inter_op_parallelism_threads",
    "intra": "intra_op_parallelism_threads",
    "nbck": "num_best_ckpt_to_keep",
}


class Logging(Flags, on_resume="free"):
    """Log lines"""

    hooks: tuple[str, ...] = flag(
        ("LoggingTensorHook",), f"Some of {', '.join(_HOOKS)}; or none.", short="hk", rare=True
    )
    benchmark_logger_type: str = flag(
        "BaseBenchmarkLogger",
        "Whether the hooks' metrics go to stdout or to files.",
        choices=("BaseBenchmarkLogger", FILE_LOGGER, "BenchmarkBigQueryLogger"),
        rare=True,
    )
    benchmark_log_dir: str | None = flag(None, "Folder of the file logger.", short="bld", replayed=False, rare=True)
    benchmark_test_id: str | None = flag(None, "Text for the file logger's record.", short="bti", rare=True)
    export_decoder_type: str = flag("jpeg", "An export cannot decode WebP.", choices=("jpeg", "webp"), rare=True)

    def __post_init__(self) -> None:
        for hook in self.hooks:
            if hook.lower() not in map(str.lower, _HOOKS):
                raise UsageError(f"--hooks: {hook} is unknown. Expected some of {', '.join(_HOOKS)}.")

    def has_hook(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.hooks)


class IgnoredInput(Flags):
    """Ignored data flags"""

    with_drawing_bbox: bool = flag(False, no_effect=_NEVER_USED)


class IgnoredNetwork(Flags):
    """Ignored network flags"""

    logit_type: str | None = flag(None, choices=("softmax", "arc_margin"), no_effect=_NEVER_USED)
    arc_s: float = flag(80.0, no_effect=_NEVER_USED)
    arc_m: float = flag(0.15, no_effect=_NEVER_USED)


class Ignored(IgnoredNetwork, IgnoredInput):
    """Ignored flags"""

    use_ranking_loss: float | None = flag(None, no_effect=_NEVER_USED)
    gcp_project: str | None = flag(None, short="gp", no_effect=_NO_BIGQUERY)
    bigquery_data_set: str = flag("test_benchmark", short="bds", no_effect=_NO_BIGQUERY)
    bigquery_run_table: str = flag("benchmark_run", short="brt", no_effect=_NO_BIGQUERY)
    bigquery_run_status_table: str = flag("benchmark_run_status", short="brst", no_effect=_NO_BIGQUERY)
    bigquery_metric_table: str = flag("benchmark_metric", short="bmt", no_effect=_NO_BIGQUERY)
    use_hyperdash: bool = flag(True, no_effect="nothing is sent to Hyperdash")
