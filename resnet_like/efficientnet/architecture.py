"""Expands a model configuration into the ordered list of the network's layers, without TensorFlow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from estimator_harness import UsageError
from resnet_like.efficientnet.config import Config
from resnet_like.efficientnet.presets import V2

CLASSIFIER = "logits"
SE_LAYERS = ("se_reduce_conv2d", "se_expand_conv2d")

Layer = tuple[str, tuple[str, ...]]
"""A layer's name, and the names of its variables within the layer."""


class Unit(NamedTuple):
    """A convolution followed by batch normalization. If `channels` is None, the convolution is depthwise."""

    name: str
    size: int
    channels: int | None
    stride: int = 1
    is_activated: bool = True
    dropout: float = 0.0

    @property
    def layers(self) -> tuple[Layer, Layer]:
        statistics = ("gamma", "beta", "moving_mean", "moving_variance")
        kernel = "kernel" if self.channels else "depthwise_kernel"
        return (f"{self.name}_conv2d", (kernel,)), (f"{self.name}_bn", statistics)


class Block(NamedTuple):
    """One MBConv or Fused-MBConv block."""

    name: str
    widening: tuple[Unit, ...]
    """The expansion and depthwise units that come before squeeze-and-excitation."""
    se_width: int | None
    project: Unit
    drop_rate: float | None
    """The drop rate of stochastic depth, or None if the block has no residual connection."""


@dataclass(frozen=True)
class Architecture:
    stem: Unit
    blocks: tuple[Block, ...]
    top: Unit

    def layers(self) -> Iterator[Layer]:
        """Yields the layers that have variables, in order."""
        yield from self.stem.layers
        for block in self.blocks:
            yield from (layer for unit in block.widening for layer in unit.layers)
            yield from ((f"{block.name}/{name}", ("kernel", "bias")) for name in SE_LAYERS if block.se_width)
            yield from block.project.layers
        yield from self.top.layers
        yield CLASSIFIER, ("kernel", "bias")

    def variable_names(self) -> list[str]:
        return [f"{layer}/{kind}" for layer, kinds in self.layers() for kind in kinds]


def architecture_of(config: Config) -> Architecture:
    """Returns the architecture after width and depth scaling. Raises `UsageError` if the stacks do not fit."""
    counts = [math.ceil(stack["num_repeat"] * config["depth_coefficient"]) for stack in config["blocks"]]
    blocks: list[Block] = []
    arriving = stem_width = _scaled(config["stem_base_filters"], config)
    for number, (stack, count) in enumerate(zip(config["blocks"], counts, strict=True)):
        inputs, outputs = _scaled(stack["input_filters"], config), _scaled(stack["output_filters"], config)
        if inputs != arriving and (stack["expand_ratio"] == 1 or inputs == outputs):
            raise UsageError(
                f"Stack {number} takes {inputs} channels and is given {arriving}. In --cfg or --mparams, make its "
                f"input_filters agree with {'the output_filters before it' if number else 'stem_base_filters'}."
            )
        for place in range(count):
            rate = (config["drop_connect_rate"] or 0) * len(blocks) / sum(counts)
            sizes = (outputs, outputs, 1) if place else (inputs, outputs, stack["strides"][0])
            blocks.append(_block(f"stack_{number}/block_{place}", stack, config, sizes, rate))
        arriving = outputs
    top = Unit("top", 1, _scaled(config["top_base_filters"], config))
    return Architecture(Unit("stem", 3, stem_width, stride=2), tuple(blocks), top)


def _block(name: str, stack: Mapping[str, Any], config: Config, sizes: tuple[int, int, int], rate: float) -> Block:
    inputs, outputs, stride = sizes
    size, expands, wide = stack["kernel_size"], stack["expand_ratio"] != 1, inputs * stack["expand_ratio"]
    project = Unit(f"{name}/project", 1, outputs, is_activated=False)
    if stack["fused_conv"] and config["path_to_impl"] == V2:
        widening = [Unit(f"{name}/expand", size, wide, stride, dropout=config.get("conv_dropout") or 0)] * expands
        project = project if expands else Unit(project.name, size, outputs, stride)
    elif stack["fused_conv"]:
        widening = [Unit(f"{name}/fused", size, wide, stride)]
    elif stack["conv_type"] == "no_depthwise":
        widening = [Unit(f"{name}/expand", 3, wide)] * expands
    else:
        widening = [*[Unit(f"{name}/expand", 1, wide)] * expands, Unit(f"{name}/depthwise", size, None, stride)]
    se_width = max(1, int(inputs * stack["se_ratio"])) if stack["se_ratio"] and config.get("use_se", 1) else None
    adds_input = stack["id_skip"] and stride == 1 and inputs == outputs
    return Block(name, tuple(widening), se_width, project, rate if adds_input else None)


def _scaled(width: int, config: Config) -> int:
    """Returns the channel count times the width coefficient, rounded to a multiple of `depth_divisor`."""
    if not config["width_coefficient"]:
        return width
    exact, divisor = width * config["width_coefficient"], config["depth_divisor"]
    rounded = max(config["min_depth"] or divisor, int(exact + divisor / 2) // divisor * divisor)
    return int(rounded + divisor if rounded < 0.9 * exact else rounded)
