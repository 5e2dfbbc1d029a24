"""XLA and mixed precision, checked in the graphs that the session really ran."""

import signal

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import cli, differing_weights, history, hparams, refusal, rows, weights
from support.ranks import assert_close_weights, diary, on_ranks, teamwork

from estimator_harness.hardware import precision
from estimator_harness.hardware.cpu_kernels.choice import multiplies_in_bfloat16
from estimator_harness.run_folder.provenance import machine

ONLY_SCALED = ["--use_amp", "--amp_dtype=float32"]


def nodes(run):
    return diary(run, "nodes")[0]["nodes"]


def ops(run):
    return {op for op, *_ in nodes(run)}


def casts(run):
    names = [name for _, name, *_ in nodes(run) if name.endswith("AutoMixedPrecision")]
    return {kind for kind in ("CastToFp16", "CastToBf16") for name in names if kind in name}


def scale(checkpoint):
    stored = weights(checkpoint)
    return stored["current_loss_scale"], stored["good_steps"]


def test_nothing_is_compiled_cast_or_scaled_unasked(alone):
    assert not ops(alone()) & {"_XlaCompile", "_XlaRun", "IsFinite"}
    assert not casts(alone())
    assert "DenseToDenseSetOperation" in ops(alone("--input=plain"))
    assert "current_loss_scale" not in weights(alone())


@pytest.mark.slow
def test_xla_compiles_with_the_patch_and_resumes_bit_for_bit(alone, run):
    flags = ["--use_xla", "--input=plain"]
    assert {"_XlaCompile", "_XlaRun"} <= ops(alone(*flags))
    assert "DenseToDenseSetOperation" not in ops(alone(*flags))
    assert "DenseToDenseSetOperation" in ops(alone(*flags, "--nopatch_assert_broadcastable"))
    assert_close_weights(alone(*flags), alone("--input=plain"))
    cli(*teamwork(run, *flags, "--steps=2"))  # The next batch is the short one, whose shape is new to XLA.
    cli(*teamwork(run, *flags, "--steps=7"))
    assert differing_weights(run, alone(*flags)) == []


def test_amp_rounds_and_scales(alone):
    run = alone("--use_amp", "--amp_dtype=bfloat16")
    if multiplies_in_bfloat16():
        assert not casts(run)
    else:
        assert casts(run) == {"CastToBf16"}
        assert tf.bfloat16.as_datatype_enum in {kind for op, _, _, kind in nodes(run) if "MatMul" in op}
    assert "IsFinite" in ops(run)
    assert 1e-5 < np.abs(weights(run)["first"] - weights(alone())["first"]).max() < 0.1


@pytest.mark.slow
def test_the_scale_falls_until_float16_holds_the_gradients(alone):
    run = alone(*ONLY_SCALED, "--emulate_float16", "--steps=60", f"--loss_scale={2**24}")
    assert casts(run) == {"CastToFp16"}
    assert 1 < scale(run)[0] < 2**16
    assert rows(run, "eval")[-1]["loss"] < rows(alone("--steps=1"), "eval")[-1]["loss"] / 2


def test_a_cpu_without_bfloat16_says_so_in_one_line(run):
    done = cli(*teamwork(run, "--use_amp", "--quiet"), env={"ONEDNN_MAX_CPU_ISA": "AVX2", "CUDA_VISIBLE_DEVICES": ""})
    (line,) = done.stderr.splitlines()
    assert "float32 is used" in line
    assert (casts(run), hparams(run)["amp_dtype"]) == (set(), "float32")


@pytest.mark.parametrize(("features", "fits"), [("avx2 avx512f", False), ("avx512_bf16", True), ("amx_bf16", True)])
def test_bfloat16_needs_its_instructions(monkeypatch, features, fits):
    monkeypatch.setattr(machine, "hardware", lambda: {"cpu_features": features})
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    assert (precision.why_not_bfloat16() is None) == fits


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "keras", "clipped"])
def test_an_overflow_skips_its_step_and_the_scale_is_resumed(alone, run, optimizer):
    flags = [*ONLY_SCALED, "--loss_scale=64", "--overflow_at=2,5", f"--optimizer={optimizer}"]
    unbroken = alone(*flags, "--save_checkpoints_steps=1", "--keep_checkpoint_max=0", "--save_summary_steps=1")
    changed = [differing_weights(unbroken / f"model.ckpt-{n}", unbroken / f"model.ckpt-{n + 1}") for n in range(3)]
    assert ["first" in names for names in changed] == [True, False, True]
    assert changed[1] == ["current_loss_scale", "global_step", "good_steps"]
    assert [row["loss_scale"] for row in rows(unbroken, "train")] == [64, 64, 32, 32, 32, 16, 16]
    assert scale(unbroken) == (16, 2)

    cli(*teamwork(run, *flags, "--mishap=SIGKILL", "--mishap_rank=0"), status=-signal.SIGKILL)
    cli(*teamwork(run, *flags, "--mishap="))
    assert (history(run)[-1]["guarantee"], differing_weights(run, unbroken)) == ("exact", [])


@pytest.mark.slow
def test_the_scale_doubles_after_2000_good_steps_and_never_passes_a_given_one(alone):
    flags = [*ONLY_SCALED, "--steps=2003"]
    assert scale(alone(*flags)) == (2**16, 3)
    assert scale(alone(*flags, "--loss_scale=8")) == (8, 3)


def test_an_overflow_at_the_lowest_scale_is_divergence(run):
    done = cli(*teamwork(run, *ONLY_SCALED, "--loss_scale=2", "--overflow_at=3,4"), status=1)
    assert "is not finite at step 5" in done.stderr


@pytest.mark.slow
def test_amp_may_be_turned_on_and_off_in_a_run(run):
    cli(*teamwork(run, "--optimizer=adam", "--steps=2"))
    plain_names = weights(run).keys()
    assert "use_amp" in cli(*teamwork(run, "--optimizer=adam", "--steps=4", *ONLY_SCALED, "--loss_scale=8")).stderr
    assert weights(run).keys() - plain_names == {"current_loss_scale", "good_steps"}
    cli(*teamwork(run, "--optimizer=adam", "--steps=7", "--nouse_amp", "--loss_scale="))
    assert weights(run).keys() == plain_names


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [False, True])
def test_one_replica_s_overflow_skips_the_step_on_all(alone, run, ranks):
    flags = [*ONLY_SCALED, "--overflow_at=2,5", "--optimizer=adam"]
    if ranks:
        on_ranks(2, *teamwork(run, *flags, "--use_xla"))
        assert "_XlaRun" in ops(run)
        assert {"HorovodAllreduce", "DatasetToSingleElement"} & ops(run)  # The second waits for MPI.
    else:
        cli(*teamwork(run, *flags, "--logical_cpus=2"))
    assert scale(run) == (2**13, 2)
    assert_close_weights(run, alone(*flags))


def test_an_operation_that_forbids_determinism_is_named(run):
    assert "image.sample_distorted_bounding_box cannot repeat" in refusal(*teamwork(run, "--unseeded_crop"))
