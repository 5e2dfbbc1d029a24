"""The flags of `resnet`: the Assemble-ResNet trainer's, and a few of our own."""

import re

from estimator_harness import Flags, UsageError, flag
from resnet_like.data.catalog import DATASETS
from resnet_like.data.pixels.geometry import parse_preprocessing_type
from resnet_like.resnet.network.architectures import ARCHITECTURES, BIG_LITTLE_BLOCKS

_LAYOUTS = ("channels_first", "channels_last")


class Input(Flags):
    """Data"""

    dataset_name: str | None = flag(None, "Optional; digits is built in.", choices=tuple(DATASETS), on_resume="fixed")
    num_classes: int | None = flag(None, "Unset: from the data or the data set's name.", minimum=1, on_resume="fixed")
    train_regex: str = flag("train-*", "Glob of the training shards.", on_resume="free", rare=True)
    val_regex: str = flag("validation-*", "Glob of the validation shards.", on_resume="free", rare=True)
    use_synthetic_data: bool = flag(
        False, "Train on noise and read no file.", short="synth", on_resume="fixed", rare=True
    )
    preprocessing_type: str = flag(
        "imagenet", "imagenet[_NNN][a], imagenet_224_256[a], reid[_224], inception_331, inception_600, cifar or digits."
    )
    training_random_crop: bool = flag(True, "False trains on the whole image.", rare=True)
    dct_method: str = flag(
        "INTEGER_ACCURATE", "JPEG decoding.", short="dctm", choices=("INTEGER_ACCURATE", "INTEGER_FAST", ""), rare=True
    )
    autoaugment_type: str | None = flag(None, "AutoAugment policy.", choices=("imagenet", "good", "v0", "test"))
    use_fast_color_distort: bool = flag(True, "Colour jitter variant of inception_*.", rare=True)
    cb_distortion_range: float = flag(0.1, "Cb jitter of inception_*.", minimum=0, rare=True)
    cr_distortion_range: float = flag(0.1, "Cr jitter of inception_*.", minimum=0, rare=True)

    def __post_init__(self) -> None:
        parse_preprocessing_type(self.preprocessing_type)


class Network(Flags):
    """Network"""

    resnet_size: str = flag(
        "50", "8, 20, 32, 56 and 110 suit small images.", short="rs", choices=tuple(ARCHITECTURES), network=True
    )
    zero_gamma: bool = flag(False, "Start each residual branch at zero.", network=True)
    bn_momentum: float = flag(0.997, "Decay of the moving statistics.", minimum=0, maximum=1)
    resnet_version: str = flag("1", "2 is Big-Little.", short="rv", choices=("1", "2"), network=True)
    bl_alpha: int = flag(2, "Width divisor of the little branch.", minimum=1, maximum=64, network=True, rare=True)
    bl_beta: int = flag(4, "Depth divisor of the little branch.", minimum=1, network=True, rare=True)
    use_resnet_d: bool = flag(False, "ResNet-D's stem and shortcuts.", network=True)
    use_se_block: bool = flag(False, "Squeeze-and-excitation.", network=True)
    use_sk_block: bool = flag(False, "Selective kernels.", network=True)
    anti_alias_type: str = flag("", "Where to blur before subsampling: sconv, proj or both.", network=True)
    anti_alias_filter_size: int = flag(0, "Taps of that blur, from 2 to 7.", minimum=0, network=True, rare=True)
    no_downsample: bool = flag(False, "Stride 1 in the last stage.", network=True, rare=True)
    pool_type: str = flag("gap", "Final pooling.", choices=("gap", "gem", "flatten"), network=True)
    flatten_order: str | None = flag(
        None, "Of flatten. Unset: --data_format.", choices=_LAYOUTS, network=True, rare=True
    )
    embedding_size: int = flag(0, "Width of a layer before the classifier.", minimum=0, network=True, rare=True)
    dtype: str = flag("fp32", "fp16 is --use_amp with a loss scale of 128.", short="dt", choices=("fp16", "fp32"))
    data_format: str | None = flag(
        None, "Names the export's folder, and orders flatten.", short="df", choices=_LAYOUTS, rare=True
    )

    def __post_init__(self) -> None:
        if self.resnet_version == "2" and self.resnet_size not in BIG_LITTLE_BLOCKS:
            raise UsageError(
                f"--resnet_size={self.resnet_size} has no Big-Little form. With --resnet_version=2, use one of "
                f"{', '.join(BIG_LITTLE_BLOCKS)}."
            )
        places = re.findall("sconv|proj|max", self.anti_alias_type)
        if not places and self.anti_alias_type.lower() not in ("", "none"):
            raise UsageError(f"--anti_alias_type={self.anti_alias_type}: expected sconv, proj or sconv,proj.")
        if ("sconv" in places or self.blurs_projections) and not 2 <= self.anti_alias_filter_size <= 7:
            raise UsageError(
                f"--anti_alias_filter_size={self.anti_alias_filter_size}: --anti_alias_type={self.anti_alias_type} "
                "needs 2 to 7 taps. The published networks have --anti_alias_filter_size=3."
            )

    @property
    def blurs_projections(self) -> bool:
        """The other kinds of shortcut are pooled."""
        return "proj" in self.anti_alias_type and self.resnet_version == "1" and not self.use_resnet_d


class Length(Flags):
    """Length and evaluation"""

    batch_size: int = flag(32, "Images per step, over all GPUs and ranks.", short="bs", minimum=1, on_resume="fixed")
    train_epochs: int = flag(90, "In all, earlier launches included.", short="te", minimum=0)
    max_train_steps: int | None = flag(None, "End at this step; schedules keep their length.", short="mts", minimum=1)
    epochs_between_evals: int = flag(1, "Epochs per cycle of training and evaluation.", short="ebe", minimum=1)
    ratio_fine_eval: float = flag(1.0, "After this share of the epochs, evaluate each.", minimum=0, rare=True)
    stop_threshold: float | None = flag(
        None, "End once accuracy, or recall, reaches this.", short="st", minimum=0, rare=True
    )
    save_checkpoints_epochs: float = flag(
        1.0, "Epochs between saves, unless given in steps.", minimum=0, on_resume="free", rare=True
    )
    val_batch_size: int = flag(
        256, "For retrieval, prediction and checking an export.", minimum=1, on_resume="free", rare=True
    )
    zeroshot_eval: bool = flag(False, "Evaluate, and rank checkpoints, by retrieval.", on_resume="fixed")
    recall_at_k: tuple[int, ...] = flag((1, 5), "The k of retrieval's recall.", minimum=1, rare=True)
    eval_similarity: str = flag("cosine", "Retrieval's measure.", choices=("cosine", "euclidean"), rare=True)

    def __post_init__(self) -> None:
        if self.zeroshot_eval and 1 not in self.recall_at_k:
            listed = ",".join(map(str, self.recall_at_k))
            raise UsageError(f"--recall_at_k={listed} lacks 1, which ranks the checkpoints. Add it.")


class Optimization(Flags):
    """Optimization"""

    base_learning_rate: float = flag(0.01, "Not scaled by the batch size.", short="blr", minimum=0)
    learning_rate_decay_type: str = flag(
        "exponential", short="lrdt", choices=("exponential", "fixed", "polynomial", "piecewise", "cosine")
    )
    lr_warmup_epochs: int = flag(0, "Linear ramp from 0.", minimum=0)
    num_epochs_per_decay: float = flag(
        2.0, "Period of exponential, length of polynomial.", short="nepd", minimum=0, rare=True
    )
    learning_rate_decay_factor: float = flag(0.94, "Per period of exponential.", short="lrdf", minimum=0, rare=True)
    end_learning_rate: float = flag(0.0001, "Of polynomial.", short="elr", minimum=0, rare=True)
    piecewise_lr_boundary_epochs: tuple[int, ...] = flag(
        (30, 60, 80, 90), "Of piecewise.", short="pwlrb", minimum=0, rare=True
    )
    piecewise_lr_decay_rates: tuple[float, ...] = flag(
        (1.0, 0.1, 0.01, 0.001, 0.0001), "Factors, one more than boundaries.", short="pwlrd", minimum=0, rare=True
    )
    momentum: float = flag(0.9, "Of the momentum optimizer.", short="mmt", minimum=0, maximum=1)
    weight_decay: float = flag(0.00004, "L2 coefficient.", short="wd", minimum=0)
    label_smoothing: float = flag(
        0.0, "Share of the target spread over all classes.", short="lblsm", minimum=0, maximum=1
    )
    loss_scale: int | None = flag(
        None, "Fixed; with mixed precision, the most it may be.", short="ls", minimum=1, rare=True
    )
    cls_loss_type: str = flag("softmax", "The loss.", choices=("softmax", "sigmoid"))
    kd_temp: float = flag(0.0, "Distillation temperature; 0 is off.", minimum=0, rare=True)
    mixup_type: int = flag(0, "1 reads two images for each example; 2 mixes within the batch.", minimum=0, maximum=2)
    use_dropblock: bool = flag(False, "DropBlock in the last two stages.")
    dropblock_kp: tuple[float, ...] = flag(
        (1.0, 0.9), "First and last keep rate.", short="drblkp", minimum=0, maximum=1, rare=True
    )

    def __post_init__(self) -> None:
        if len(self.dropblock_kp) != 2:
            raise UsageError(f"--dropblock_kp has {len(self.dropblock_kp)} values. Give two, as in 1.0,0.9.")
        if self.learning_rate_decay_type != "piecewise":
            return
        boundaries, rates = self.piecewise_lr_boundary_epochs, self.piecewise_lr_decay_rates
        if len(rates) != len(boundaries) + 1:
            raise UsageError(
                f"--piecewise_lr_decay_rates has {len(rates)} values for the {len(boundaries)} of "
                f"--piecewise_lr_boundary_epochs. Give {len(boundaries) + 1}."
            )
        if list(boundaries) != sorted(boundaries):
            raise UsageError(
                f"--piecewise_lr_boundary_epochs={','.join(map(str, boundaries))}: list them in rising order."
            )
