"""The `prepare brats` and `score folds` commands."""

from estimator_harness import Command, Flags, flag, lazy
from unet3d.volumes.options import check_orientation


class Conversion(Flags):
    """Flags"""

    input_dir: str = flag(help="Holds HGG/ and LGG/, with a folder for each patient.", short="i")
    output_dir: str = flag(help="Receives the record files.", short="o")
    vol_per_file: int = flag(4, "Patients in a file.", minimum=1)
    single_data_dir: bool = flag(False, "The patients' folders lie directly in input_dir.")
    verbose: bool = flag(False, "Print each file's patients.", short="v")
    seed: int = flag(0, "Decides which patients share a file, and so the folds.")
    force: bool = flag(False, "Replace the records that are there.", short="f")
    orientation: str | None = flag(None, "Every patient is turned to this, such as LPS. Unset: the most common one.")

    def __post_init__(self) -> None:
        check_orientation(self.orientation)


class Scoring(Flags):
    """Flags"""

    model_dir: str = flag(help="Holds the captured stdout of each fold.")
    env: str = flag(help="Their names contain this, and `log`.")


def prepare_brats() -> Command:
    summary = "Turn BraTS patient folders into unet3d's records."
    return Command(summary=summary, flags=(Conversion,), run=lazy("unet3d.unet.conversion:convert"))


def score_folds() -> Command:
    summary = "The mean Dice over unet3d's folds, from their logs."
    return Command(summary=summary, flags=(Scoring,), run=lazy("unet3d.unet.original.fold_scores:print_means"))
