"""The flag names of NVIDIA's UNet3D trainer, and the flags that control its log."""

from estimator_harness import Flags, flag

ORIGINAL_NAMES = (
    *("model_dir", "data_dir", "exec_mode", "max_steps", "batch_size", "learning_rate", "loss", "normalization"),
    *("include_background", "augment", "resume_training", "fold", "num_folds", "input_shape", "seed", "benchmark"),
    *("warmup_steps", "log_every", "log_dir", "use_amp", "amp", "use_xla", "xla"),
)


class Logging(Flags, on_resume="free"):
    """Log and benchmark"""

    log_dir: str | None = flag(None, "The file, not folder, for the JSON log.", replayed=False)
    log_every: int = flag(100, "Steps between loss lines.", minimum=1)
    metric_names: str | None = flag(None, "In the log. Unset: by --revision.", choices=("snake_case", "CamelCase"))
    warmup_steps: int = flag(40, "Steps that a timing leaves out.", minimum=0)
