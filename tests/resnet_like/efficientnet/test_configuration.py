"""Tests EfficientNet's flags, `--cfg` and `--mparams`, as the users of NVIDIA's trainer write them."""

import pytest
from support.command_line import imported_by, refusal
from support.tiny_efficientnet import tiny_efficientnet

from estimator_harness import UsageError
from resnet_like.efficientnet.architecture import architecture_of
from resnet_like.efficientnet.config import model_config
from resnet_like.efficientnet.original.flags import ORIGINAL_NAMES
from resnet_like.efficientnet.workload import build

OWN_CFG = '''"""Our lab's model."""
import tensorflow as tf
from config.defaults import Config

stack = dict(input_filters=8, output_filters=8, kernel_size=5, num_repeat=2, expand_ratio=4, strides=(1, 1))
config = dict(
    path_to_impl='model.efficientnet_model_v1',
    num_classes=7,  # Birds.
    mean_rgb=(0.5 * 255, 0.5 * 255, 255 / 2),
    dtype=tf.float32,
    stem_base_filters=8,
    blocks=(dict(stack, fused_conv=True), dict(**stack, conv_type='no_depthwise', se_ratio=.5)),
)
config['activation'] = 'hard_swish'
config = Config(config)
'''


def parse(line):
    return build().flag_set().parse(line.split())


def config_of(cfg="b0", mparams=None):
    return model_config({"cfg": str(cfg), "mparams": mparams and str(mparams)})


def test_all_83_flags_are_there_and_take_argparse_s_spellings():
    assert len(set(ORIGINAL_NAMES)) == 83
    settings = parse("--max_ep 3 --intraop_threads 2 --export_Saved --optimizer RMSProp --augmenter_name None")
    assert (settings.max_epochs, settings.intra_op_parallelism_threads, settings.export_SavedModel) == (3, 2, True)


def test_switches_have_an_off_form_and_a_list_replaces_its_default():
    stuck = ("intratrain_eval_using_ema", "hvd_fp16_compression", "resume_checkpoint", "enable_checkpoint_saving")
    settings = parse("--run_eagerly 0 --time_history 0 --metrics top_1 " + " ".join(f"--no{name}" for name in stuck))
    assert not any(settings[name] for name in (*stuck, "run_eagerly", "time_history"))
    assert settings.metrics == ("top_1",)


@pytest.mark.parametrize(
    "line",
    [
        "--mode bogus",
        "--augmenter_name randaug",
        "--lr_decay piecewise_constant_with_warmup",
        "--batch_size 8",
        "--max_epochs 3 --n_stages 4",
        "--steps_per_epoch 3 --grad_accum_steps 4",
    ],
)
def test_what_cannot_work_is_refused_by_name(line):
    with pytest.raises(UsageError, match=line.split()[0]):
        parse(line)


@pytest.mark.parametrize("flag", ["--lookahead", "--dataset=X", "--train_use_dali", "--data_format=channels_first"])
def test_a_flag_without_effect_says_so(flag, capsys):
    parse(flag)
    assert f"{flag.partition('=')[0]} has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cfg", ["./config/efficientnet_v1/b4_cfg.py", "/workspace/config/efficientnet_v1/b4_cfg.py", "B4"]
)
def test_a_known_cfg_needs_no_file(cfg):
    assert (config_of(cfg)["width_coefficient"], config_of(cfg)["dropout_rate"]) == (1.4, 0.4)


def test_a_cfg_file_is_read_and_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "config/efficientnet_v1/b0_cfg.py"
    path.parent.mkdir(parents=True)
    path.write_text(OWN_CFG, encoding="utf-8-sig", newline="\r\n")
    config = config_of("config/efficientnet_v1/b0_cfg.py")
    assert (config["num_classes"], config["mean_rgb"], config["activation"]) == (7, [127.5] * 3, "hard_swish")
    fused, _, plain, _ = architecture_of(config).blocks
    assert [unit[:3] for unit in fused.widening] == [("stack_0/block_0/fused", 5, 32)]
    assert ([unit[:3] for unit in plain.widening], plain.se_width) == ([("stack_1/block_0/expand", 3, 32)], 4)

    path.write_text(OWN_CFG + "open('ran', 'w')\n")
    with pytest.raises(UsageError, match=r"line 16: open.* is not plain data"):
        config_of(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_mparams_from_yaml_equal_those_of_the_command_line(tmp_path, encoding):
    text = "bn_epsilon: 1e-4\r\nmin_depth: None\r\nmean_rgb: [1, 2, 3]\r\nuse_se: false\r\n"
    (tmp_path / "m.yaml").write_text(text, encoding=encoding)
    typed = "bn_epsilon=1e-4,min_depth=None,mean_rgb=1|2|3,use_se=false"
    assert config_of(mparams=tmp_path / "m.yaml") == config_of(mparams=typed) != config_of()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.yaml", "# Möwe".encode("cp1252"), "Windows-1252"),
        ("c.py", "config = {}  # Möwe".encode("cp1252"), "Windows-1252"),
        ("m.yaml", b"a: " + b"[" * 101 + b"]" * 101, "more than 100 levels"),
        ("m.yaml", b"a: " + b"[" * 600 + b"]" * 600, "more than 100 levels"),
        ("c.py", b"config = " + b"[" * 101 + b"]" * 101, "more than 100 levels"),
        ("m.yaml", b"a: &a [*a]", "more than 100,000 values"),
        (
            "m.yaml",
            b"a0: &a0 {x: 1}" + b"".join(b"\na%d: &a%d {<<: [*a%d, *a%d]}" % (n + 1, n + 1, n, n) for n in range(40)),
            "more than 100,000 values",
        ),
        ("c.py", b"a = 1\n" + b"a = [a, a]\n" * 40 + b"config = dict(mean_rgb=a)", "more than 100,000 values"),
    ],
    ids=range(8),
)
def test_files_in_an_old_encoding_or_past_a_limit_are_refused(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        config_of(**{"cfg" if name == "c.py" else "mparams": str(path)})


@pytest.mark.parametrize(
    ("cfg", "mparams", "message"),
    [
        ("b0", "bn_momentum=0.9,dropout=0.5", "no key dropout. Did you mean dropout_rate?"),
        ("b0", "mean_rgb=(1,2)", "is not key=value"),
        ("b0", "conv_dropout=0.1", "no key conv_dropout"),
        ("v2-s", "use_se=0", "no key use_se"),
        ("b0", "dropout_rate=much", "dropout_rate is 'much'"),
        ("b0", "input_channels=1", "input_channels is 1"),
        ("b0", "stem_base_filters=16", "Stack 0 takes 32 channels and is given 16"),
        ("b0", "absent.yaml", "cannot be read"),
        ("b9", "", "neither a file nor a known model"),
        ("", "", "--cfg is required"),
    ],
)
def test_bad_configurations(shards, run, cfg, mparams, message):
    assert message in refusal(*tiny_efficientnet(shards, run, f"--cfg={cfg}", f"--mparams={mparams}"))
    assert not list(run.parent.iterdir())


def test_help_and_a_missing_folder_need_no_tensorflow():
    heavy = {"tensorflow", "numpy", "PIL"}
    assert not heavy & imported_by("efficientnet", "--help")
    assert not heavy & imported_by("efficientnet", "--cfg=b0", "--model_dir=unused", "--data_dir=absent", status=2)


def test_predict_dir_with_nopredict_only_is_refused(tmp_path):
    workload = build()
    settings = workload.flag_set().parse(
        ["--cfg=b0", f"--predict_dir={tmp_path}", "--nopredict_only", "--log_filename="]
    )
    with pytest.raises(UsageError, match="--nopredict_only"):
        workload.check(workload.with_implied(settings))
