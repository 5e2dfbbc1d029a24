"""Run folders and prepared data that release 0.1.0 wrote, and the command lines that made them."""

import tarfile
from pathlib import Path

COMMANDS = {
    "resnet": [
        *("resnet", "--data_dir=slices", "--model_dir=run", "--resnet_size=8", "--preprocessing_type=cifar"),
        *("--batch_size=4", "--train_epochs=2", "--base_learning_rate=0.003", "--keep_checkpoint_max=9"),
        *("--bn_momentum=0.5", "--seed=1"),
    ],
    "efficientnet": [
        *("efficientnet", "--cfg=config/efficientnet_v2/s_cfg.py", "--mparams=tiny.yaml", "--data_dir=images"),
        *("--model_dir=run", "--log_filename=run.log", "--train_img_size=16", "--eval_img_size=24"),
        *("--train_batch_size=8", "--eval_batch_size=4", "--augmenter_name=none", "--max_epochs=2"),
        *("--num_epochs_between_eval=1", "--lr_warmup_epochs=0", "--num_classes=4", "--seed=1"),
    ],
    "nnunet": [
        *("nnunet", "--data=Task11_PetCt", "--results=run", "--patch_size=8,8,8", "--nfolds=3", "--epochs=2"),
        *("--optimizer=sgd", "--momentum=0", "--learning_rate=0.01", "--keep_checkpoint_max=1", "--seed=1"),
        "--resume_training",
    ],
    "unet3d": [
        *("unet3d", "--data_dir=Task11_PetCt", "--model_dir=run", "--exec_mode=train", "--num_folds=3"),
        *("--input_shape=32,32,32", "--base_channels=1", "--max_steps=4", "--keep_checkpoint_max=1"),
        "--resume_training",
    ],
    "script": ["run", "--tf1", "train.py", "--model_dir=run", "--learning_rate=0.05", "--train_steps=6"],
}
"""Each run is in `run/`, and was stopped before its last step. The same command resumes it."""

_DECATHLON = ["prepare", "decathlon", "--data=Task11_PetCt", "--results=prepared", "--patch_size=8,8,8"]
PREPARATIONS = {
    "decathlon": [_DECATHLON, [*_DECATHLON, "--exec_mode=val"], [*_DECATHLON, "--exec_mode=test"]],
    "brats": [["prepare", "brats", "-i", "patients", "-o", "prepared", "--vol_per_file=1"]],
    "shards": [["prepare", "images", "--input_dir=images", "--output_dir=prepared"]],
}
"""Each data set is in `prepared/`, beside the raw files that it was made from."""


def archive_of(name):
    return Path(__file__).with_name(f"{name}.tar.xz")


def unpack(name, folder):
    """Unpacks an archive into `folder`, and returns its run's command line, which works with `cwd=folder`.

    Prepared data has no command line, so the list is then empty.
    """
    with tarfile.open(archive_of(name)) as archive:
        archive.extractall(folder, filter="data")
    return list(COMMANDS.get(name, ()))
