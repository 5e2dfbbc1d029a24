"""Holds what all measures share: the data, the programs that train on it, and how long to measure."""

import functools
import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import environments, made_data
from benchmarks.baselines import recipes
from benchmarks.running import Program, take_turns

TITLES = {
    "resnet20": "ResNet-20",
    "resnet50": "ResNet-50",
    "efficientnet": "EfficientNet-B0",
    "unet3d": "UNet3D",
    "nnunet": "nnU-Net",
}
RECIPES: dict[str, recipes.Classifier | recipes.Segmenter] = {
    **recipes.CLASSIFIERS,
    "efficientnet": recipes.EFFICIENTNET,
    **recipes.SEGMENTERS,
}
ENDLESS = 100_000

_AS_THE_BASELINES = (
    *("resnet", "--seed=0", f"--train_epochs={ENDLESS}", f"--epochs_between_evals={ENDLESS}"),
    *(f"--base_learning_rate={recipes.RATE}", f"--weight_decay={recipes.WEIGHT_DECAY}"),
)
_FLAGS = {
    "resnet20": (*_AS_THE_BASELINES, "--resnet_size=20", "--preprocessing_type=cifar"),
    "resnet50": (*_AS_THE_BASELINES, "--resnet_size=50", "--preprocessing_type=imagenet_112", "--num_classes=1000"),
    "efficientnet": (
        *("efficientnet", "--cfg=b0", "--seed=0", f"--max_epochs={ENDLESS}", f"--num_epochs_between_eval={ENDLESS}"),
        *("--train_img_size=112", "--eval_img_size=112", "--augmenter_name=none", "--optimizer=momentum"),
        *(f"--lr_init={recipes.RATE}", f"--weight_decay={recipes.WEIGHT_DECAY}"),
    ),
    "unet3d": ("unet3d", "--flagfile=flags/hippocampus_unet3d.flags", "--input_shape=32,32,32"),
    "nnunet": ("nnunet", "--flagfile=flags/hippocampus.flags", "--epochs=1000", "--skip_eval=999"),
}


@dataclass
class Bench:
    scratch: Path
    is_quick: bool
    networks: list[str]
    cifar: Path | None = None
    hippocampus: Path | None = None
    transports: list[str] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def launches(self) -> int:
        return 1 if self.is_quick else 3

    @property
    def estimator_networks(self) -> list[str]:
        """The chosen networks that also exist as a plain Estimator script."""
        return [network for network in self.networks if network != "efficientnet"]

    def new_folder(self) -> Path:
        return self.scratch / "runs" / str(next(self._numbers))

    def data_of(self, network: str) -> Path:
        if network in recipes.SEGMENTERS:
            return self.volumes
        return self._thumbnails if network == "resnet20" else self.photos

    @functools.cached_property
    def photos(self) -> Path:
        return made_data.image_folders(self.scratch / "photos", made_data.IMAGENET_SIZE, classes=1000, per_class=1)

    @functools.cached_property
    def volumes(self) -> Path:
        return self.hippocampus or made_data.decathlon_task(self.scratch / "volumes", cases=20)

    @functools.cached_property
    def _thumbnails(self) -> Path:
        return self.cifar or made_data.image_folders(self.scratch / "thumbnails", (32, 32), classes=10, per_class=100)

    def harness(self, network: str, *flags: str, probe: str = "stamped", data: Path | None = None) -> Program:
        """Returns the command of an ordinary training launch in a new folder. `flags` override the recipe's."""
        folders = (f"--data_dir={data or self.data_of(network)}", f"--model_dir={self.new_folder()}")
        batch = f"--{'train_' * (network == 'efficientnet')}batch_size={RECIPES[network].batch}"
        return self.probe(probe, *_FLAGS[network], batch, *folders, *flags)

    def probe(self, name: str, *words: str) -> Program:
        return Program([sys.executable, "-m", f"benchmarks.probes.{name}", *words])

    def estimator(self, network: str, *options: str, data: Path | None = None) -> Program:
        words = (network, data or self.data_of(network), f"--model_dir={self.new_folder()}", f"--steps={ENDLESS}")
        return Program([sys.executable, "-m", "benchmarks.baselines.plain_estimator", *words, *options])

    def pytorch(self, network: str, *options: str) -> Program:
        python = environments.pytorch()
        words = [str(python), "-m", "benchmarks.baselines.plain_torch", network, str(self.data_of(network)), *options]
        # Compiling a network takes minutes, so the result is kept for the next benchmark.
        return Program(words, {"TORCHINDUCTOR_CACHE_DIR": str(python.parents[1] / "compiled")})

    def rates(self, ours: Program, theirs: Program, batch: int, steps: int) -> tuple[list[float], list[float]]:
        """Returns both programs' examples per second, in alternating turns of `steps` steps."""
        rates = self.rates_by_name({"ours": ours, "theirs": theirs}, batch, steps)
        return rates["ours"], rates["theirs"]

    def rates_by_name(self, programs: Mapping[str, Program], batch: int, steps: int) -> dict[str, list[float]]:
        seconds = take_turns(programs, turns=2 if self.is_quick else 11, steps=steps)
        return {name: [batch / each for each in series] for name, series in seconds.items()}
