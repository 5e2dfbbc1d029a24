"""The flags of the `prepare images` command."""

from estimator_harness import flag
from resnet_like.flags import Pixels, Splits


class Conversion(Pixels, Splits):
    """Flags"""

    input_dir: str = flag(help="Holds train/<class>/, and validation/ or val/.", short="i")
    output_dir: str = flag(help="Receives the shards and classes.txt.", short="o")
    images_per_shard: int = flag(1024, "At most.", minimum=1)
    first_label: int = flag(0, "The first class's label. ImageNet checkpoints expect 1.", minimum=0, maximum=1)
