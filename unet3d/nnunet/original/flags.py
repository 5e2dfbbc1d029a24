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
_NO_DALI = "the input pipeline is tf.data, and not DALI"


class Logging(Flags, on_resume="free"):
    """Log and benchmark"""

    logname: str = flag("dllogger.json", "The log file's name in model_dir.", replayed=False)
    use_dllogger: bool = flag(True, "Write the log, to that file and to stdout.")
    bench_steps: int = flag(200, "--benchmark runs steps 0 to this.", minimum=0)
    warmup_steps: int = flag(100, "The first of them that it times.", minimum=0)
    sw_benchmark: bool = flag(False, "A benchmark of prediction times whole volumes.")


class Ignored(Flags, on_resume="free"):
    """Accepted for old command lines"""

    load_sm: bool = flag(False, no_effect="there is no TensorRT conversion, so the plain SavedModel is always used")
    gpus: int = flag(1, minimum=0, no_effect="the real number of ranks counts")
    num_workers: int = flag(8, minimum=0, no_effect=_NO_DALI)
    read_roi: bool = flag(False, no_effect=_NO_DALI)
    dali_use_cpu: bool = flag(False, no_effect=_NO_DALI)
