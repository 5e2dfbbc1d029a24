"""The flag names of NVIDIA's UNet3D trainer, and the flags that control its log."""

from estimator_harness import Flags, flag

ORIGINAL_NAMES = (
    *("model_dir", "data_dir", "exec_mode", "max_steps", "batch_size", "learning_rate", "loss", "normalization"),
    *("include_background", "augment", "resume_training", "fold", "num_folds", "input_shape", "seed", "benchmark"),
    *("warmup_steps", "log_every", "log_dir", "use_amp", "amp", "use_xla", "xla"),
)
"""The flags of NVIDIA's trainer. A command line may abbreviate them, as that trainer's parser allows."""


class Logging(Flags, on_resume="free"):
    """Log and benchmark"""

    log_dir: str | None = flag(
        None, "The path of the JSON log, which is a file. Unset: log only to stdout.", replayed=False, kept=True
    )
    log_every: int = flag(100, "The number of steps between loss lines.", minimum=1)
    metric_names: str | None = flag(
        None,
        "The style of the log's metric names. Unset: CamelCase for --revision=2020, else snake_case.",
        choices=("snake_case", "CamelCase"),
        rare=True,
    )
    warmup_steps: int = flag(40, "The number of initial steps that a benchmark does not time.", minimum=0)
