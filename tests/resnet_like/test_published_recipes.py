"""Runs the original trainers' published command lines: unchanged with `--dry_run`, and briefly at a reduced size."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from support.command_line import QUICK_COMPILING, ROOT, cli, rows, weights, write_weights
from support.reference_arrays import figures
from support.tiny_data import jpeg, write_shard
from support.tiny_efficientnet import log_records

from estimator_harness.commands.registry import find_command, find_workload
from estimator_harness.options.flag_set import FlagSet
from resnet_like.resnet.mce import ALEXNET_ERRORS

ASSEMBLE = "--resnet_version=2 --use_sk_block=True --anti_alias_type=sconv --anti_alias_filter_size=3"
SCRATCH = """--dataset_name=imagenet --resnet_size=50 --batch_size=1024 --num_gpus=8 --dtype=fp16
    --learning_rate_decay_type=cosine --base_learning_rate=0.4 --lr_warmup_epochs=5 --momentum=0.9 --weight_decay=1e-4
    --zero_gamma=True"""
TUNE = """--dataset_name=food101 --resnet_size=50 --batch_size=256 --num_gpus=4 --learning_rate_decay_type=cosine
    --base_learning_rate=0.01 --lr_warmup_epochs=5 --weight_decay=0.001 --bn_momentum=0.966 --train_epochs=100
    --epochs_between_evals=10 --ratio_fine_eval=0.9 --keep_checkpoint_max=0"""
V1_TRAINING = """--mode train_and_eval --use_amp --use_xla --log_steps 100 --max_epochs 500 --save_checkpoint_freq 5
    --augmenter_name autoaugment --lr_decay cosine --memory_limit 81000 --defer_img_mixing
    --moving_average_decay 0.9999 --lr_init 0.005"""
LINES = {
    "resnet50_train": f"""resnet {SCRATCH} --resnet_version=1 --preprocessing_type=imagenet --train_epochs=120
        --epochs_between_evals=5""",
    "assemble_r50_train": f"""resnet {SCRATCH} {ASSEMBLE} --preprocessing_type=imagenet_224_256 --train_epochs=600
        --epochs_between_evals=10 --mixup_type=1 --autoaugment_type=imagenet --use_dropblock=True
        --label_smoothing=0.1 --kd_temp=1""",
    "resnet50_finetune": f"resnet {TUNE} --resnet_version=1 --preprocessing_type=imagenet",
    "assemble_r50_finetune": f"""resnet {TUNE} {ASSEMBLE} --mixup_type=1 --autoaugment_type=good --use_dropblock=True
        --dropblock_kp=0.9,0.7 --label_smoothing=0.1 --clean""",
    "assemble_r50_eval": f"""resnet {ASSEMBLE} --eval_only=True --dataset_name=imagenet --resnet_size=50
        --preprocessing_type=imagenet_224_256 --use_resnet_d=False""",
    "assemble_r152_eval": f"""resnet {ASSEMBLE} --eval_only=True --dataset_name=imagenet --resnet_size=152
        --bl_alpha=1 --bl_beta=2 --preprocessing_type=imagenet_224_256a""",
    "assemble_r50_mce": f"""score mce {ASSEMBLE} --robustness_type=ce --gpu_index=0,1,2,3,4,5,6,7 --num_classes=1001
        --resnet_size=50 --image_size=256 --batch_size=1024 --data_format=channels_first""",
    "efficientnet_b0_train": f"""efficientnet --cfg config/efficientnet_v1/b0_cfg.py {V1_TRAINING}
        --train_batch_size 1024 --eval_batch_size 1024""",
    "efficientnet_b4_train": f"""efficientnet --cfg config/efficientnet_v1/b4_cfg.py {V1_TRAINING}
        --train_batch_size 160 --eval_batch_size 160 --train_img_size 380 --eval_img_size 380 --mixup_alpha 0.2""",
    "efficientnet_v2_s_train": """efficientnet --cfg config/efficientnet_v2/s_cfg.py --mode train_and_eval --use_amp
        --use_xla --log_steps 500 --save_checkpoint_freq 10 --n_stages 4 --max_epochs 350 --train_batch_size 460
        --train_img_size 300 --base_img_size 128 --lr_decay cosine --lr_init 0.005 --weight_decay .000005
        --opt_epsilon 0.001 --moving_average_decay 0.9999 --eval_img_size 384 --eval_batch_size 100
        --augmenter_name randaugment --raug_num_layers 2 --raug_magnitude 15 --cutmix_alpha 0 --mixup_alpha 0
        --defer_img_mixing""",
    "efficientnet_v2_s_eval": """efficientnet --cfg config/efficientnet_v2/s_cfg.py --mode eval --use_amp --use_xla
        --eval_batch_size 128 --eval_img_size 384 --n_repeat_eval 4 --moving_average_decay 0.9999""",
    "efficientnet_b0_predict": """efficientnet --cfg config/efficientnet_v1/b0_cfg.py --mode predict --use_amp
        --use_xla --predict_batch_size 50 --predict_img_size 224""",
}
FEW_RESNET_STEPS = ["--num_gpus=0", "--batch_size=2", "--max_train_steps=2"]
FEW_EFFICIENTNET_STEPS = [
    *("--train_batch_size=2", "--eval_batch_size=4", "--steps_per_epoch=2", "--max_epochs=1"),
    *("--train_img_size=64", "--eval_img_size=64"),
]


@pytest.mark.parametrize("name", LINES)
def test_each_has_its_flagfile(name):
    first, *words = LINES[name].replace("score mce", "mce").split()
    flag_set = FlagSet(find_command("score", first).flags) if first == "mce" else find_workload(first).flag_set()
    typed, shipped = flag_set.parse(words), flag_set.parse([f"--flagfile={ROOT}/flags/{name}.flags"])
    assert {flag for flag in typed if typed[flag] != shipped[flag]} <= {"clean", "defer_img_mixing", "gpu_index"}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Writes shards that hold one global batch of the largest recipe, with teacher logits."""
    folder, images = tmp_path_factory.mktemp("records"), [jpeg(index) for index in range(4)]
    examples = [(images[i % 4], 1 + i % 4, np.eye(1, 1001, 1 + i % 4)[0]) for i in range(1024)]
    write_shard(folder / "train-00000-of-00001", examples)
    write_shard(
        folder / "validation-00000-of-00001", [(jpeg(100 + i), *rest) for i, (_, *rest) in enumerate(examples[:4])]
    )
    return folder


@pytest.fixture
def launch(records, tmp_path):
    """Checks the line as it is, then runs it with the `reduced` flags added."""

    def launch(name, run, *flags, reduced=()):
        words = [*LINES[name].split(), f"--data_dir={records}", f"--model_dir={tmp_path / run}", *flags]
        before = sorted(tmp_path.rglob("*"))
        assert "Dry run" in cli(*words, "--dry_run", cwd=tmp_path).stdout
        assert sorted(tmp_path.rglob("*")) == before
        return cli(*words, *reduced, cwd=tmp_path, env=QUICK_COMPILING)

    return launch


def assert_trained(run, steps):
    (result,) = rows(run, "eval")
    assert (result["step"], np.isfinite(result["loss"])) == (steps, True)


@pytest.mark.full_size
def test_the_plain_resnet_lines(launch, tmp_path):
    reduced = [*FEW_RESNET_STEPS, "--preprocessing_type=imagenet_064"]
    launch("resnet50_train", "first", reduced=reduced)
    launch("resnet50_finetune", "tuned", f"--pmcp={tmp_path / 'first'}", reduced=reduced)
    assert_trained(tmp_path / "tuned", 2)
    assert weights(tmp_path / "tuned")["resnet_model/dense/bias"].shape == (101,)


@pytest.mark.full_size
def test_the_assemble_r50_lines(launch, tmp_path):
    launch("assemble_r50_train", "first", reduced=FEW_RESNET_STEPS)
    evaluated = json.loads(launch("assemble_r50_eval", "first").stdout)
    in_half_precision = rows(tmp_path / "first", "eval")[0]
    for name in ("step", "accuracy", "loss"):
        assert evaluated[name] == pytest.approx(in_half_precision[name], rel=0.02)
    launch("assemble_r50_finetune", "tuned", f"--pmcp={tmp_path / 'first'}", reduced=FEW_RESNET_STEPS)
    assert_trained(tmp_path / "tuned", 2)

    picture = io.BytesIO()
    Image.new("RGB", (256, 256)).save(picture, "JPEG")
    for folder in (tmp_path / "c" / name / severity / "n01" for name in ALEXNET_ERRORS for severity in "12345"):
        folder.mkdir(parents=True)
        (folder / "a.JPEG").write_bytes(picture.getvalue())
    (tmp_path / "label.txt").write_text("n01\n")
    assert "\nmCE: " in launch("assemble_r50_mce", "first", "--data_dir=c", reduced=["--batch_size=19"]).stdout


@pytest.mark.full_size
def test_the_assemble_r152_line(launch, tmp_path):
    shapes = figures("resnet/r152_assemble")["variables"]
    shapes |= {"resnet_model/dense/kernel": [2048, 1001], "resnet_model/dense/bias": [1001]}
    values = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()} | {"global_step": np.int64(9)}
    values["resnet_model/dense/bias"][2] = 1
    write_weights(tmp_path / "published" / "model.ckpt-9", values)
    assert json.loads(launch("assemble_r152_eval", "published").stdout)["accuracy"] == 0.25


@pytest.mark.full_size
def test_the_b0_lines(launch, folders, tmp_path):
    launch("efficientnet_b0_train", "b0", reduced=FEW_EFFICIENTNET_STEPS)
    assert_trained(tmp_path / "b0", 2)
    flags = [f"--predict_ckpt={tmp_path / 'b0'}", f"--predict_img_dir={folders / 'validation/ant'}"]
    assert launch("efficientnet_b0_predict", "unused", *flags).stdout.count("confidence") == 3


@pytest.mark.full_size
def test_the_b4_line_as_a_benchmark(launch, tmp_path):
    launch("efficientnet_b4_train", "b4", "--max_epochs", "2", reduced=FEW_EFFICIENTNET_STEPS)
    assert_trained(tmp_path / "b4", 2)


@pytest.mark.full_size
def test_the_v2_s_lines(launch, tmp_path):
    launch("efficientnet_v2_s_train", "s", reduced=[*FEW_EFFICIENTNET_STEPS, "--n_stages=1"])
    assert_trained(tmp_path / "s", 2)
    launch("efficientnet_v2_s_eval", "s", reduced=["--eval_img_size=64"])
    losses = [summary["eval_loss"] for summary in log_records(tmp_path / "log.json", [])]
    assert losses[2:] == pytest.approx([losses[1], *[losses[0]] * 4])


@pytest.mark.full_size
@pytest.mark.parametrize(
    ("name", "reduced"),
    [
        ("assemble_r50_train", "--num_gpus=0 --batch_size=2 --lr_warmup_epochs=0 --blr=0.01 --dropblock_kp=0.9,0.7"),
        (
            "efficientnet_v2_s_train",
            "--mparams=width_coefficient=0.25,depth_coefficient=0.2 --train_batch_size=4 --grad_accum_steps=2 "
            "--max_epochs=4 --steps_per_epoch=2 --lr_warmup_epochs=0 --base_img_size=32 --train_img_size=64",
        ),
    ],
    ids=["assemble", "v2-s"],
)
def test_verify_finds_the_recipe_bit_identical(records, tmp_path, name, reduced):
    words = [*LINES[name].split(), *reduced.split(), f"--data_dir={records}", "--verify_steps=4"]
    assert "The resume is bit-identical" in cli("verify", *words, cwd=tmp_path, env=QUICK_COMPILING).stdout
    assert not list(tmp_path.iterdir())
