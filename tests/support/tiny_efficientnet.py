"""Runs a V2 network of three blocks, one of each kind, and reads its log in the original trainer's format."""

import json

from support.command_line import TESTS

TINY = TESTS / "resnet_like" / "efficientnet" / "tiny.yaml"
V2_S = "config/efficientnet_v2/s_cfg.py"


def tiny_efficientnet(data, run, *flags):
    """Returns the command line. With the tiny data, an epoch has 8 updates."""
    return [
        *("efficientnet", f"--cfg={V2_S}", f"--mparams={TINY}", f"--data_dir={data}", f"--model_dir={run}"),
        *(f"--log_filename={run}.log", "--train_img_size=16", "--eval_img_size=24", "--train_batch_size=4"),
        *("--eval_batch_size=4", "--augmenter_name=none", "--max_epochs=1", "--lr_warmup_epochs=0", "--seed=1"),
        *flags,
    ]


def log_records(path, step):
    lines = path.read_text().splitlines()
    assert all(line.startswith("DLLL ") for line in lines)
    return [record["data"] for record in (json.loads(line[5:]) for line in lines) if record["step"] == step]


def summaries(run):
    return log_records(run.with_name(f"{run.name}.log"), [])


LEARNING = [
    *("--num_classes=4", "--max_epochs=5", "--lr_init=0.3", "--lr_decay=cosine", "--moving_average_decay=0.9"),
    *("--save_checkpoint_freq=2", "--num_epochs_between_eval=2", "--log_steps=10", "--export_SavedModel"),
]
