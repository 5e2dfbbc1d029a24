"""x"""

from dataclasses import dataclass

from resnet_like.resnet.flags import Input


@dataclass(frozen=True)
class ExampleOptions:
    input: Input
    classes: int
    kd_temp: float = 0.0
    reads_pairs: bool = False
    legacy_quirks: bool = False
