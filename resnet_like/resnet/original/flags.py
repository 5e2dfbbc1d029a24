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
        ("LoggingTensorHook",),
        f"The logging and profiling hooks to run, from {', '.join(_HOOKS)}. Empty runs none.",
        short="hk",
        rare=True,
    )
    benchmark_logger_type: str = flag(
        "BaseBenchmarkLogger",
        "Where the hooks' metrics go. BenchmarkFileLogger writes files, and the others print to stdout.",
        choices=("BaseBenchmarkLogger", FILE_LOGGER, "BenchmarkBigQueryLogger"),
        rare=True,
    )
    benchmark_log_dir: str | None = flag(
        None,
        "The folder in which BenchmarkFileLogger writes benchmark_run.log and metric.log.",
        short="bld",
        replayed=False,
        kept=True,
        rare=True,
    )
    benchmark_test_id: str | None = flag(
        None, "An identifier that BenchmarkFileLogger writes into benchmark_run.log.", short="bti", rare=True
    )
    export_decoder_type: str = flag(
        "jpeg",
        "The image format that the exported model decodes. An export with webp is refused.",
        choices=("jpeg", "webp"),
        rare=True,
    )

    def __post_init__(self) -> None:
        for hook in self.hooks:
            if hook.lower() not in map(str.lower, _HOOKS):
                raise UsageError(f"--hooks: {hook} is unknown. Expected some of {', '.join(_HOOKS)}.")

    def has_hook(self, name: str) -> bool:
        """Returns whether `--hooks` names the hook, in any letter case."""
        return name.lower() in map(str.lower, self.hooks)


class IgnoredInput(Flags):
    """Ignored data flags"""

    with_drawing_bbox: bool = flag(False, "Draw the crop boxes in image summaries.", no_effect=_NEVER_USED)


class IgnoredNetwork(Flags):
    """Ignored network flags"""

    logit_type: str | None = flag(
        None, "The kind of classifier layer.", choices=("softmax", "arc_margin"), no_effect=_NEVER_USED
    )
    arc_s: float = flag(80.0, "The scale of the arc_margin classifier.", no_effect=_NEVER_USED)
    arc_m: float = flag(0.15, "The angular margin of the arc_margin classifier.", no_effect=_NEVER_USED)


class Ignored(IgnoredNetwork, IgnoredInput):
    """Ignored flags"""

    use_ranking_loss: float | None = flag(None, "The weight of a ranking loss.", no_effect=_NEVER_USED)
    gcp_project: str | None = flag(
        None, "The Google Cloud project for benchmark results.", short="gp", no_effect=_NO_BIGQUERY
    )
    bigquery_data_set: str = flag(
        "test_benchmark", "The BigQuery data set for benchmark results.", short="bds", no_effect=_NO_BIGQUERY
    )
    bigquery_run_table: str = flag(
        "benchmark_run", "The BigQuery table of benchmark runs.", short="brt", no_effect=_NO_BIGQUERY
    )
    bigquery_run_status_table: str = flag(
        "benchmark_run_status", "The BigQuery table of the runs' statuses.", short="brst", no_effect=_NO_BIGQUERY
    )
    bigquery_metric_table: str = flag(
        "benchmark_metric", "The BigQuery table of benchmark metrics.", short="bmt", no_effect=_NO_BIGQUERY
    )
    use_hyperdash: bool = flag(
        True, "Report progress to the Hyperdash service.", no_effect="nothing is sent to Hyperdash"
    )
