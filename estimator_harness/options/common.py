"""The flags that every workload has."""

from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import Flags, flag

ALL_REDUCE_ALGORITHMS = ("nccl", "hierarchical_copy")
AMP_DTYPES = ("float16", "bfloat16", "float32")
MAX_SEED = 2**63 - 1


class Run(Flags, on_resume="free"):
    """Run"""

    model_dir: str | None = flag(None, "The run folder.", replayed=False)
    data_dir: str | None = flag(None, "The folder with the data.")
    seed: int | None = flag(
        None,
        "Decides weights, data order and augmentation. Unset: drawn once and reused.",
        minimum=0,
        maximum=MAX_SEED,
        on_resume="fixed",
    )
    clean: bool = flag(False, "Delete the run in model_dir first.", replayed=False)
    eval_only: bool = flag(False, "Evaluate the newest checkpoint and print the result.", replayed=False)
    export_dir: str | None = flag(None, "Write SavedModels here at the end.", replayed=False)
    export_only: bool = flag(False, "Export the newest checkpoint without training.", replayed=False)
    dry_run: bool = flag(False, "Print the plan and write nothing.", replayed=False)
    hparams_from: str | None = flag(None, "Replay the flags of a run folder or an hparams.json.", replayed=False)
    allow_changes: tuple[str, ...] = flag((), "Fixed flags, or `data`, that may change on resume.", replayed=False)
    reset_flags: tuple[str, ...] = flag(
        (), "These flags go back to their defaults, and do not keep the run's values.", replayed=False, rare=True
    )

    def __post_init__(self) -> None:
        if self.export_only and not self.eval_only and not self.export_dir:
            raise UsageError("--export_only has nowhere to write. Add --export_dir=FOLDER.")


class Checkpoints(Flags, on_resume="free"):
    """Checkpoints"""

    save_checkpoints_steps: int | None = flag(None, "Save at multiples of this step.", minimum=1)
    save_checkpoints_secs: float = flag(600.0, "Most seconds of work to leave unsaved; 0 is no limit.", minimum=0)
    keep_checkpoint_max: int = flag(5, "Newest checkpoints kept; 0 keeps all.", minimum=0)
    num_best_ckpt_to_keep: int = flag(3, "Checkpoints kept in best/.", minimum=0, rare=True)
    keep_ckpt_every_eval: bool = flag(False, "Copy each evaluated checkpoint to periodical/.", rare=True)


class Hardware(Flags, on_resume="free"):
    """Hardware"""

    num_gpus: int | None = flag(None, "0 is the CPU and -1 all GPUs. Unset: one GPU, if there is one.", minimum=-1)
    all_reduce_alg: str | None = flag(None, "How GPUs sum gradients.", choices=ALL_REDUCE_ALGORITHMS, rare=True)
    logical_cpus: int = flag(
        1, "Mirror over this many CPU devices, to try a model_fn without GPUs.", minimum=1, rare=True
    )
    memory_limit: int | None = flag(None, "MB of GPU memory. Unset: it grows as needed.", minimum=1, rare=True)
    inter_op_parallelism_threads: int = flag(0, "Operations run side by side; 0 is automatic.", minimum=0, rare=True)
    intra_op_parallelism_threads: int = flag(0, "Threads within an operation; 0 is automatic.", minimum=0, rare=True)
    use_xla: bool = flag(False, "Compile the graph with XLA.")
    patch_assert_broadcastable: bool = flag(True, "With XLA, drop the run-time checks of weights' shapes.", rare=True)
    use_amp: bool = flag(False, "Mixed precision, with dynamic loss scaling.", on_resume="tracked")
    amp_dtype: str | None = flag(None, "Its type. Unset: what the hardware is fast at.", choices=AMP_DTYPES, rare=True)
    deterministic: bool = flag(True, "On a GPU, use only kernels that repeat bit for bit.", rare=True)

    def __post_init__(self) -> None:
        if self.logical_cpus > 1 and self.num_gpus:
            raise UsageError(
                f"--logical_cpus stands in for GPUs, and --num_gpus={self.num_gpus} asks for some. Use one."
            )


class Reporting(Flags, on_resume="free"):
    """Reporting"""

    quiet: bool = flag(False, "Print only warnings and errors on stderr.")
    save_summary_steps: int = flag(100, "Steps between training rows and summaries.", minimum=1)
    save_graph: bool = flag(False, "Write graph.pbtxt and TensorBoard's graph.", rare=True)
    benchmark: bool = flag(False, "Time training steps and write nothing.", replayed=False)
    benchmark_steps: int = flag(50, "Steps to time.", minimum=1, rare=True)
    benchmark_warmup_steps: int | None = flag(
        None, "Untimed first steps. Unset: 10, or half a short run.", minimum=0, rare=True
    )
