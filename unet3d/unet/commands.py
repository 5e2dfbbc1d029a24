"""The `prepare brats` and `score folds` commands."""

from estimator_harness import Command, Flags, flag, lazy
from unet3d.volumes.options import check_orientation


class Conversion(Flags):
    """Flags"""

    input_dir: str = flag(help="The folder that holds HGG/ and LGG/, each with one folder per patient.", short="i")
    output_dir: str = flag(help="The folder to write the record files to.", short="o")
    vol_per_file: int = flag(4, "The number of patients in each record file.", minimum=1)
    single_data_dir: bool = flag(False, "Look for the patient folders directly in --input_dir.")
    verbose: bool = flag(False, "Print the patients of each record file.", short="v")
    seed: int = flag(0, "The seed that decides which patients share a file, and so a fold.")
    force: bool = flag(False, "Replace the records in --output_dir.", short="f")
    orientation: str | None = flag(
        None, "The axis codes, such as LPS, to which every patient is reoriented. Unset: the most common ones."
    )

    def __post_init__(self) -> None:
        check_orientation(self.orientation)


class Scoring(Flags):
    """Flags"""

    model_dir: str = flag(help="The folder that holds the captured stdout of each fold.")
    env: str = flag(help="Read the files whose names contain both this text and `log`.")


def prepare_brats() -> Command:
    summary = "Turn BraTS patient folders into unet3d's records."
    return Command(summary=summary, flags=(Conversion,), run=lazy("unet3d.unet.conversion:convert"))


def score_folds() -> Command:
    summary = "Average the Dice scores of unet3d's folds, from their logs."
    return Command(summary=summary, flags=(Scoring,), run=lazy("unet3d.unet.original.fold_scores:print_means"))
