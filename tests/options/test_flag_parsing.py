import importlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_harness import Flags, UsageError, flag
from estimator_harness.commands.registry import find_workload
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.values import as_text


class Sample(Flags):
    exec_mode: str = flag("train", choices=("train", "evaluate"))
    input_shape: tuple[int, ...] = flag((1,))
    amp: bool = flag(False)
    rate: float | None = flag(0.5, short="lr", minimum=0, maximum=1)
    offset: int = flag(0)
    note: str = flag("")
    later: int = flag(1, supported=False)
    dali: bool = flag(False, no_effect="there is no DALI")


def parse(*words):
    return FlagSet([Sample], aliases={"use_amp": "amp"}).parse(words)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--exec-mode evaluate", {"exec_mode": "evaluate"}),
        ("--input_shape 128 64 32 --amp", {"input_shape": (128, 64, 32), "amp": True}),
        ("--input_shape=128,64", {"input_shape": (128, 64)}),
        ("--input_shape=", {"input_shape": ()}),
        ("--amp --amp False", {"amp": False}),
        ("--amp=YES", {"amp": True}),
        ("--amp --noamp", {"amp": False}),
        ("--amp --no-amp", {"amp": False}),
        ("--use_amp", {"amp": True}),
        ("-lr 1e-3", {"rate": 0.001}),
        ("--rate=1 --lr=0.25", {"rate": 0.25}),
        ("--rate=None", {"rate": None}),
        ("--offset -3", {"offset": -3}),
        ("--note=--amp=1 --later=1", {"note": "--amp=1", "amp": False}),
        ("--undefok=gone --gone=3 --amp", {"amp": True}),
    ],
)
def test_each_spelling_of_a_flag_is_accepted(line, expected):
    settings = parse(*line.split())
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--exec_mod=train", "Did you mean --exec_mode?"),
        ("--exec_mode=evalute", "Did you mean evaluate?"),
        ("--amp maybe", "Stray word 'maybe' after --amp=true"),
        ("--offset=1 2", "Stray word '2'"),
        ("offset=1", "Did you mean --offset=1?"),
        ("\N{EN DASH}amp", "Did you mean --amp?"),
        ("--amp==False", "--amp==False: expected true or false"),
        ("--noamp=true", "takes no value"),
        ("--note --amp", "--note needs a value"),
        ("--offset=1.5", "--offset=1.5: expected a whole number"),
        ("--rate=2", "--rate=2: expected a number from 0 to 1"),
        ("--rate=nan", "--rate=nan: expected a number"),
        ("--input_shape=1,,2", "list of whole numbers"),
        ("--later=2", "Not supported yet: --later=2"),
        ("--flagfile=absent.flags", "absent.flags: there is no such file"),
    ],
)
def test_mistakes_are_usage_errors(line, message):
    with pytest.raises(UsageError) as error:
        parse(*line.split())
    assert message in str(error.value)


@pytest.mark.parametrize("opening", ["[", '{"a": ', "x=("])
def test_a_deeply_nested_value_is_refused_with_the_limit(opening):
    assert parse(f"--note={opening * 100}").note == opening * 100
    with pytest.raises(UsageError, match="nested more than 100 levels") as error:
        parse(f"--note={opening * 2000}")
    assert len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lr learningRate lerning_rate init_lr", "base_learning_rate lr_init learning_rate learning_rate"),
        ("learning_rate", "base_learning_rate lr_init learning_rate learning_rate"),
        ("epochs n_epochs", "train_epochs max_epochs max_steps epochs"),
        ("batch batchsize bach_size", "batch_size train_batch_size batch_size batch_size"),
        ("iterations train_steps", "max_train_steps max_epochs max_steps epochs"),
        ("classes", "num_classes num_classes n_class n_class"),
        ("train_dir checkpoint_dir", "model_dir model_dir model_dir model_dir"),
    ],
)
def test_the_flag_that_is_meant_is_suggested(typed, meant):
    for workload, name in zip(("resnet", "efficientnet", "unet3d", "nnunet"), meant.split(), strict=True):
        flag_set = find_workload(workload).flag_set()
        for word in set(typed.split()) - flag_set.by_every_name.keys():
            with pytest.raises(UsageError, match=rf"Did you mean --{name}\?$"):
                flag_set.read([f"--{word}=1"])


def test_flags_that_fit_equally_are_all_suggested():
    with pytest.raises(UsageError, match="--inter_op_parallelism_threads or --intra_op_parallelism_threads"):
        find_workload("resnet").flag_set().read(["--threads=1"])


COPIES_A_FLAG = """
from absl import flags
FLAGS = flags.FlagValues()
flags.DEFINE_float("rate", 0.1, "", flag_values=FLAGS)
flags.DEFINE_float("decay", 0.1, "", flag_values=FLAGS)
FLAGS([""])
RATE = 2 * FLAGS.rate
"""


def test_a_flag_that_was_copied_at_import_cannot_be_changed(tmp_path, monkeypatch):
    (tmp_path / "copies_a_flag.py").write_text(COPIES_A_FLAG)
    monkeypatch.syspath_prepend(tmp_path)
    flag_set = FlagSet([importlib.import_module("copies_a_flag").FLAGS])
    flag_set.publish(flag_set.parse(["--decay=0.5"]))
    with pytest.raises(UsageError, match=r"`RATE = 2 \* FLAGS.rate` ran at import"):
        flag_set.publish(flag_set.parse(["--rate=0.5"]))


@given(st.lists(st.integers(), min_size=1), st.booleans(), st.floats(0, 1), st.text(), st.booleans())
def test_any_value_survives_the_command_line(shape, amp, rate, note, is_argparse):
    values = {"input_shape": tuple(shape), "amp": amp, "rate": rate}
    if is_argparse:
        words = ["--input-shape", *map(str, shape), "--amp", str(amp), "--rate", repr(rate)]
    else:
        words = [f"--{name}={as_text(value)}" for name, value in values.items()]
    assert Sample.of(parse(*words, f"--note={note}")) == Sample(**values, note=note)


@given(st.lists(st.sampled_from(["--amp", "--rate", "--input_shape", "-", "--", "=", "1", "--no"]) | st.text()))
def test_any_command_line_parses_or_is_a_usage_error(words):
    try:
        assert isinstance(parse(*words).amp, bool)
    except UsageError as error:
        assert str(error)


def test_flags_without_effect_say_so_and_absl_builtins_are_not_recorded(capsys):
    settings = parse("--dali", "--alsologtostderr", "-v", "1")
    lines = capsys.readouterr().err.splitlines()
    assert "Warning: --dali has no effect: there is no DALI." in lines
    assert len(lines) == 3
    assert "verbosity" not in settings


def test_settings_are_frozen():
    with pytest.raises(AttributeError):
        parse().amp = True


@pytest.mark.parametrize(
    "content",
    [
        b"# comment\n// comment\n\n  --note=my run\n--offset=3\n--amp",
        b"\xef\xbb\xbf--note=my run\r\n--offset=3 \r\n--amp\r\n",
        "--note=my run\r\n--offset=3\r\n--amp\r\n".encode("utf-16"),
        b'--note="my run" \\\n  --offset=3 \\\n  --amp\n',
        b"--note 'my run'  # why\n--offset=3 --amp\n",
        b"--note=my run\n--offset\n3\n--amp\n",
        b"--note=my run  # why\n--offset=3\t#why\n--amp # it's on\n",
        b'--note="my run"  # why\n--offset=3 \\\n--amp\n',
        "--note=my run\n--offset=3\n--amp\n".encode("utf-16-le"),
        b"\xef\xbb\xbf--note=my run\n\xef\xbb\xbf--offset=3 --amp\\\n",
    ],
)
def test_flagfiles_as_people_save_them(tmp_path, content):
    (tmp_path / "a.flags").write_bytes(content)
    assert Sample.of(parse("--flagfile", str(tmp_path / "a.flags"))) == Sample(note="my run", offset=3, amp=True)


def test_a_flagfile_keeps_odd_characters_in_a_value(tmp_path):
    (tmp_path / "a.flags").write_text("--note=Jo's #1 C:\\é $(x)\n")
    assert parse(f"--flagfile={tmp_path / 'a.flags'}").note == "Jo's #1 C:\\é $(x)"


def test_flagfiles_nest_and_the_later_value_wins(tmp_path):
    (tmp_path / "base.flags").write_text("--offset=1\n--note=base\n--rate=0.1\n")
    (tmp_path / "top.flags").write_text("--flagfile=base.flags\n--note=top\n")
    settings = parse("--offset=9", f"--flagfile={tmp_path / 'top.flags'}", "--rate=0.2")
    assert (settings.offset, settings.note, settings.rate) == (1, "top", 0.2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"--flagfile=a.flags", "includes itself"),
        (b"\n--note=\xe9", "line 2"),
        (b"# caf\xe9\n--amp", "line 1 .* Windows-1252"),
        (b"--amp\0\0", "binary"),
        (b'--amp --note "a', "line 1: the quotation mark"),
        (b"--note a #b --amp", "#b may be a value or a comment"),
        (b"--only_check_args", "Use --dry_run"),
        (b"--ofset=1", "in .*a.flags. Did you mean --offset?"),
    ],
)
def test_bad_flagfiles_are_refused(tmp_path, content, message):
    (tmp_path / "a.flags").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        parse(f"--flagfile={tmp_path / 'a.flags'}")
