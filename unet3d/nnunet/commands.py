"""The `prepare decathlon` and `score masks` commands."""

from estimator_harness import Command, Flags, flag, lazy
from unet3d.nnunet.flags import Planning
from unet3d.volumes.options import SCALINGS, check_ct_statistics, check_orientation


class Conversion(Flags):
    """Flags"""

    data: str = flag("/data", "A raw task folder, or the folder that holds it.", short="i")
    results: str = flag("/data", "Receives <task>_<dim>d_tf2/.", short="o")
    exec_mode: str = flag("training", "val is the training images without labels.", choices=("training", "val", "test"))
    ct_statistics: tuple[float, ...] = flag((), "For each CT channel: min,max,mean,std. Unset: from the plan.")
    channel_scaling: tuple[str, ...] = flag(
        (), "How each channel is normalized. Unset: by its modality.", choices=SCALINGS
    )
    orientation: str | None = flag(None, "Every case is turned to this, such as RAS. Unset: the most common one.")
    n_jobs: int = flag(-1, "Cases at a time; -1 is one a core.")
    force: bool = flag(False, "Replace the arrays that are there.", short="f")

    def __post_init__(self) -> None:
        check_ct_statistics(self.ct_statistics)
        check_orientation(self.orientation)


class Scoring(Flags):
    """Flags"""

    preds: str = flag(help="Holds <case>.npy from --save_preds, or NIfTI masks.")
    lbls: str = flag(help="Holds the true <case>.nii.gz.")


def prepare_decathlon() -> Command:
    summary = "Turn a Decathlon task into nnunet's arrays."
    return Command(summary=summary, flags=(Conversion, Planning), run=lazy("unet3d.nnunet.conversion:convert"))


def score_masks() -> Command:
    summary = "The mean Dice of saved predictions."
    return Command(summary=summary, flags=(Scoring,), run=lazy("unet3d.nnunet.prediction.mask_scores:print_scores"))
