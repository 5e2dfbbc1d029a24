"""A PyTorch trainer, with the channels last and fused optimizers."""

import argparse
import itertools
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.baselines import recipes, torch_networks
from benchmarks.baselines.patches import patches
from benchmarks.stamps import stamp


class ImageFolder(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self, folder: Path, recipe: recipes.Classifier) -> None:
        classes = sorted(folder.iterdir())
        self._files = [(path, label) for label, name in enumerate(classes) for path in sorted(name.iterdir())]
        self._recipe = recipe
        self._mean, self._deviation = np.array([recipe.mean, recipe.deviation], np.float32)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self._files[index]
        picture, side = Image.open(path).convert("RGB"), self._recipe.side
        if self._recipe.is_small:
            left, top = random.randint(-4, 4), random.randint(-4, 4)
            picture = picture.crop((left, top, left + side, top + side))
        else:
            picture = picture.resize((side, side), Image.Resampling.BILINEAR, _random_box(*picture.size))
        if random.random() < 0.5:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return (np.asarray(picture, np.float32) - self._mean) / self._deviation, label


def _random_box(width: int, height: int) -> tuple[int, int, int, int]:
    area, ratio = width * height * random.uniform(0.1, 1), random.uniform(0.75, 1.33)
    wide, high = min(width, round(math.sqrt(area * ratio))), min(height, round(math.sqrt(area / ratio)))
    left, top = random.randint(0, width - wide), random.randint(0, height - high)
    return left, top, left + wide, top + high


def _images(data: Path, recipe: recipes.Classifier) -> Iterator[tuple[Any, Any]]:
    # On two cores, loader processes only take time from the step.
    workers = torch.get_num_threads() // 4
    folder = ImageFolder(data / "train", recipe)
    loader = torch.utils.data.DataLoader(folder, recipe.batch, shuffle=True, drop_last=True, num_workers=workers)
    for _ in itertools.count():
        yield from ((images.movedim(-1, 1), labels) for images, labels in loader)


def _volumes(data: Path, recipe: recipes.Segmenter) -> Iterator[tuple[Any, Any]]:
    for image, labels in patches(data, recipe):
        yield torch.from_numpy(image)[None, ..., None].movedim(-1, 1), torch.from_numpy(labels)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=[*recipes.CLASSIFIERS, "efficientnet", *recipes.SEGMENTERS])
    parser.add_argument("data", type=Path)
    parser.add_argument("--compile", action="store_true", help="compile the network and its loss with torch.compile")
    parser.add_argument("--bfloat16", action="store_true", help="compute in bfloat16, under torch.autocast")
    options = parser.parse_args()
    if segmenter := recipes.SEGMENTERS.get(options.network):
        network = torch_networks.UNet(segmenter).to(memory_format=torch.channels_last_3d)
        batches, loss_of = _volumes(options.data, segmenter), torch_networks.dice_and_cross_entropy
        decay = recipes.WEIGHT_DECAY * segmenter.is_nnunet
        optimizer = torch.optim.Adam(network.parameters(), recipes.ADAM_RATE, weight_decay=decay, fused=True)
    else:
        classifier = recipes.CLASSIFIERS.get(options.network, recipes.EFFICIENTNET)
        build = torch_networks.resnet if options.network in recipes.CLASSIFIERS else torch_networks.efficientnet
        network = build(classifier).to(memory_format=torch.channels_last)
        batches, loss_of = _images(options.data, classifier), torch.nn.functional.cross_entropy
        optimizer = torch.optim.SGD(
            network.parameters(), recipes.RATE, recipes.MOMENTUM, weight_decay=recipes.WEIGHT_DECAY, fused=True
        )

    @torch.compile(disable=not options.compile)  # type: ignore[untyped-decorator]
    def forward(features: Any, labels: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bfloat16):
            return loss_of(network(features), labels)

    stamp("parameters", sum(each.numel() for each in network.parameters()))
    for features, labels in batches:
        optimizer.zero_grad()
        loss = forward(features, labels)
        loss.backward()
        optimizer.step()
        stamp("step", loss.item())


if __name__ == "__main__":
    main()
