"""The flag names and defaults of NVIDIA's nnU-Net trainer, and the flags that exist only for its command lines."""

from estimator_harness import Flags, flag
from unet3d import flags as shared

DEFAULT_TASK = "01"
ALIASES = {**shared.ALIASES, "results": "model_dir", "data": "data_dir"}
ORIGINAL_NAMES = (
    *("exec_mode", "data", "task", "dim", "gpus", "seed", "results", "logname", "use_dllogger", "quiet", "amp", "xla"),
    *("batch_size", "nvol", "oversampling", "num_workers", "nfolds", "fold", "epochs", "steps_per_epoch", "skip_eval"),
    *("optimizer", "lookahead", "learning_rate", "momentum", "weight_decay", "scheduler", "end_learning_rate"),
    *("cosine_annealing_first_cycle_steps", "cosine_annealing_peak_decay", "deep_supervision", "loss_batch_reduction"),
    *("loss_include_background", "norm", "negative_slope", "ckpt_dir", "ckpt_strategy", "resume_training"),
    *("saved_model_dir", "overlap", "blend_mode", "tta", "save_preds", "benchmark", "bench_steps", "warmup_steps"),
    *("load_sm", "validate"),
)
"""The flags of NVIDIA's trainer. The log lists them, and a command line may abbreviate them."""
EARLIER_DEFAULTS = {
    "scheduler": "none",
    "end_learning_rate": 8e-5,
    "cosine_annealing_first_cycle_steps": 512,
    "cosine_annealing_peak_decay": 0.95,
    "nvol": 4,
    "overlap": 0.5,
    "blend_mode": "gaussian",
    "sw_batch_size": 2,
    "bench_steps": 100,
    "warmup_steps": 25,
}
"""The defaults that `--revision=earlier` changes."""
_NO_DALI = "the input pipeline is tf.data, and not DALI"


class Logging(Flags, on_resume="free"):
    """Log and benchmark"""

    logname: str = flag("dllogger.json", "The name of the JSON log file in model_dir.", replayed=False, kept=True)
    use_dllogger: bool = flag(True, "Write the log, both to the file --logname and to stdout.", rare=True)
    bench_steps: int = flag(200, "The last step of --benchmark, which starts at step 0.", minimum=0, rare=True)
    warmup_steps: int = flag(100, "The number of initial steps that --benchmark does not time.", minimum=0, rare=True)
    sw_benchmark: bool = flag(False, "Time whole volumes in a prediction benchmark, and not single batches.", rare=True)


class Ignored(Flags, on_resume="free"):
    """Accepted for old command lines"""

    load_sm: bool = flag(
        False,
        "In NVIDIA's trainer, use the exported SavedModel without TensorRT.",
        no_effect="there is no TensorRT conversion, so the plain SavedModel is always used",
    )
    gpus: int = flag(
        1,
        "In NVIDIA's trainer, the number of GPUs that the epoch length assumes.",
        minimum=0,
        no_effect="the real number of ranks counts",
    )
    num_workers: int = flag(8, "In NVIDIA's trainer, the number of data loader threads.", minimum=0, no_effect=_NO_DALI)
    read_roi: bool = flag(
        False, "An option of the DALI loader in an earlier revision of NVIDIA's trainer.", no_effect=_NO_DALI
    )
    dali_use_cpu: bool = flag(
        False, "In an earlier revision of NVIDIA's trainer, run the DALI loader on the CPU.", no_effect=_NO_DALI
    )
