"""The values that the preprocessing flags may have, and their checks. Importing this module does not load NumPy."""

from collections.abc import Sequence

from estimator_harness import UsageError

MAX_LABEL_VALUE = 2**16 - 1
SCALINGS = ("ct", "z_score_nonzero", "z_score", "rescale_to_0_1", "rgb_to_0_1", "none")
CROPS = ("nonzero", "none", "positive")


def is_orientation(text: str) -> bool:
    """Returns whether the text is a valid set of axis codes.

    >>> [is_orientation(text) for text in ("RAS", "ILP", "RLS", "RASS", "ras")]
    [True, True, False, False, False]
    """
    return len(text) == 3 and all(set(text) & set(pair) for pair in ("RL", "AP", "SI"))


def check_orientation(orientation: str | None) -> None:
    if orientation and not is_orientation(orientation):
        raise UsageError(f"--orientation={orientation} needs one each of R or L, A or P, S or I, as in RAS.")


def check_ct_statistics(values: Sequence[float]) -> None:
    groups = [values[first : first + 4] for first in range(0, len(values), 4)]
    if not all(len(group) == 4 and group[0] <= group[1] and group[3] > 0 for group in groups):
        raise UsageError(
            "--ct_statistics needs min,max,mean,std for each CT channel, with min up to max and std above 0."
        )


def effective_scaling(channel_scaling: Sequence[str], ct_statistics: Sequence[float], channels: int) -> Sequence[str]:
    """Returns the scaling of each channel.

    A plan of preprocessing version 1 lists none. All its channels count as CT if it has CT statistics.
    """
    return channel_scaling or ("ct" if ct_statistics else "z_score_nonzero",) * channels


def check_scaling(channel_scaling: Sequence[str], ct_statistics: Sequence[float], channels: int) -> None:
    """Refuses a scaling list that does not fit the number of channels or the number of CT statistics."""
    scaling = effective_scaling(channel_scaling, ct_statistics, channels)
    if len(scaling) != channels:
        raise UsageError(f"--channel_scaling has {len(scaling)} entries. Give one for each of the {channels} channels.")
    count = scaling.count("ct")
    if len(ct_statistics) not in (4 * count, 4 * bool(count)):
        raise UsageError(
            f"--ct_statistics has {len(ct_statistics)} numbers, and {count} channel(s) are scaled as CT "
            f"(--channel_scaling={','.join(scaling)}). Give min,max,mean,std for each of them."
        )
