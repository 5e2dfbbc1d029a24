"""The numbers of classes and images of the data sets that `--dataset_name` accepts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownDataset:
    classes: int
    train: int
    validation: int
    first_label: int = 0
    """The label of the first real class. It is 1 for ImageNet, whose checkpoints have an unused class 0."""


DATASETS = {
    "digits": KnownDataset(10, 1437, 360),
    "imagenet": KnownDataset(1001, 1_281_167, 50_000, first_label=1),
    "food101": KnownDataset(101, 75_750, 25_250),
    "iFood2019": KnownDataset(251, 118_475, 11_994),
    "oxford_flowers102": KnownDataset(102, 2040, 6149),
    "oxford_iiit_pet": KnownDataset(37, 3680, 3669),
    "fgvc_aircraft": KnownDataset(100, 6667, 3333),
    "cars196": KnownDataset(196, 8144, 8041),
    "cars196_zeroshot": KnownDataset(196, 8054, 8131),
    "cub_200_2011": KnownDataset(100, 5864, 5924),
    "SOP": KnownDataset(11_318, 59_551, 60_502),
}
