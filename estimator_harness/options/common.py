"""The flags that every workload has."""

from estimator_harness.errors import UsageError
from estimator_harness.options.declare import Flags, flag

ALL_REDUCE_ALGORITHMS = ("nccl", "hierarchical_copy")
MAX_SEED = 2**63 - 1


class Run(Flags):
    """Run"""

    model_dir: str | None = flag(None, "The run folder. A checkpoint in it is resumed.")
    data_dir: str | None = flag(None, "The folder with the data.")
    seed: int | None = flag(
        None, "Decides weights, data order and augmentation. Unset: drawn once and reused.", minimum=0, maximum=MAX_SEED
    )
    clean: bool = flag(False, "Delete the run in model_dir first.")
    eval_only: bool = flag(False, "Evaluate the newest checkpoint and print the result.")
    export_dir: str | None = flag(None, "Write SavedModels here at the end.")
    export_only: bool = flag(False, "Export the newest checkpoint without training.")
    dry_run: bool = flag(False, "Print the plan and write nothing.", supported=False)
    hparams_from: str | None = flag(None, "Replay the flags of a run.", supported=False)
    allow_changes: tuple[str, ...] = flag((), "Fixed flags that may change on resume.", supported=False)

    def __post_init__(self) -> None:
        for name in ("model_dir", "data_dir", "export_dir"):
            if "://" in (getattr(self, name) or ""):
                raise UsageError(f"--{name}={getattr(self, name)}: URLs are not supported yet. Use a mounted folder.")
        if self.export_only and not self.eval_only and not self.export_dir:
            raise UsageError("--export_only has nowhere to write. Add --export_dir=FOLDER.")


class Checkpoints(Flags):
    """Checkpoints"""

    save_checkpoints_steps: int | None = flag(None, "Save at multiples of this step.", minimum=1)
    save_checkpoints_secs: float = flag(600.0, "Also save after this many seconds; 0 never does.", minimum=0)
    keep_checkpoint_max: int = flag(5, "Checkpoints kept in model_dir; 0 keeps all.", minimum=0)
    num_best_ckpt_to_keep: int = flag(3, "Checkpoints kept in best/.", minimum=0)
    keep_ckpt_every_eval: bool = flag(False, "Copy each evaluated checkpoint to periodical/.")


class Hardware(Flags):
    """Hardware"""

    num_gpus: int | None = flag(None, "0 is the CPU and -1 all GPUs. Unset: one GPU, if there is one.", minimum=-1)
    all_reduce_alg: str | None = flag(None, "How GPUs sum gradients.", choices=ALL_REDUCE_ALGORITHMS, supported=False)
    memory_limit: int | None = flag(None, "MB of GPU memory. Unset: it grows as needed.", minimum=1)
    inter_op_parallelism_threads: int = flag(0, "Operations run side by side; 0 is automatic.", minimum=0)
    intra_op_parallelism_threads: int = flag(0, "Threads within an operation; 0 is automatic.", minimum=0)
    use_xla: bool = flag(False, "Compile the graph with XLA.")
    patch_assert_broadcastable: bool = flag(True, "With XLA, drop the run-time checks of weights' shapes.")
    use_amp: bool = flag(False, "Mixed precision.", supported=False)
    deterministic: bool = flag(True, "On a GPU, use only kernels that repeat bit for bit.")


class Reporting(Flags):
    """Reporting"""

    quiet: bool = flag(False, "Print only warnings and errors on stderr.")
    save_summary_steps: int = flag(100, "Steps between training rows and summaries.", minimum=1)
    save_graph: bool = flag(False, "Write graph.pbtxt and TensorBoard's graph.")
    benchmark: bool = flag(False, "Time training steps and write nothing.")
    benchmark_steps: int = flag(50, "Steps to time.", minimum=1)
    benchmark_warmup_steps: int | None = flag(None, "Untimed first steps. Unset: 10, or half a short run.", minimum=1)


COMMON_FLAGS = (Run, Checkpoints, Hardware, Reporting)
