"""Computes the sizes of a ResNet's feature maps, to refuse an image size that cannot work before TensorFlow loads."""

import itertools

from estimator_harness import Settings, UsageError
from resnet_like.data.pixels.geometry import parse_preprocessing_type
from resnet_like.resnet.flags import Network
from resnet_like.resnet.network.architectures import ARCHITECTURES, DROPBLOCK_SIDE


def check_sides(settings: Settings, *, trains: bool) -> None:
    """Checks the training and the evaluation image size of `--preprocessing_type` against the network."""
    network, geometry = Network.of(settings), parse_preprocessing_type(settings.preprocessing_type)
    cause = f"--preprocessing_type={settings.preprocessing_type}"
    sides = {geometry.eval_side: 1}
    if trains:
        sides[geometry.train_side] = DROPBLOCK_SIDE if settings.use_dropblock else 1
    for side, least in sides.items():
        check_side(side, network, cause, least)
    if network.pool_type == "flatten" and len({_smallest_map(side, network) for side in sides}) > 1:
        raise UsageError(
            f"--pool_type=flatten ties the classifier to one image size, and {cause} has two. Use a type with one."
        )


def check_side(side: int, network: Network, cause: str, least_map: int = 1) -> None:
    """Raises `UsageError` unless all feature maps line up and have a side of at least `least_map`.

    `cause` is the flag that the message blames.
    """
    if (smallest := _smallest_map(side, network)) >= least_map:
        return
    if smallest:
        problem = f"--use_dropblock needs maps of {least_map} pixels a side, and the smallest would have {smallest}"
    elif network.resnet_version == "2":
        problem = "the branches of --resnet_version=2 would not line up"
    else:
        problem = f"--anti_alias_filter_size={network.anti_alias_filter_size} does not fit the maps"
    fitting = next(each for each in itertools.count(side + -side % 8, 8) if _smallest_map(each, network) >= least_map)
    raise UsageError(f"{cause} gives a side of {side}, at which {problem}. Use a side of {fitting}.")


def _smallest_map(side: int, network: Network) -> int:
    """Returns the side of the smallest feature map, or 0 if two paths that are added would differ in size."""
    architecture, taps = ARCHITECTURES[network.resnet_size], network.anti_alias_filter_size

    def halved(size: int, *, blurs: bool = False) -> int:
        if blurs and size <= (taps - 1) // 2:  # Too small to mirror at its border.
            return 0
        return size // 2 if blurs and taps % 2 == 0 else (size + 1) // 2

    def after_block(size: int) -> int:
        branch = halved(size, blurs="sconv" in network.anti_alias_type)
        return branch if branch == halved(size, blurs=network.blurs_projections) else 0

    size = side if architecture.small_images else halved(halved(side))
    if network.resnet_version == "2":
        for _ in range(3):  # The third stage's big branch is as small as the fourth stage can be.
            size = size // 2 if 2 * after_block(size) == size else 0
        return size
    for _ in range(len(architecture.blocks) - 1 - network.no_downsample):
        size = after_block(size)
    return size
