"""One process on several devices. Logical CPUs stand in for GPUs."""

import signal

import pytest
from support.command_line import cli, differing_weights, history, refusal, rows
from support.ranks import assert_close_weights, diary, teamwork


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "flags"),
    [
        (["--logical_cpus=2"], []),
        (["--logical_cpus=3"], ["--optimizer=adam"]),
        (["--logical_cpus=2", "--all_reduce_alg=hierarchical_copy"], ["--optimizer=keras", "--loss_scale=128"]),
        (["--logical_cpus=3"], ["--optimizer=own gradients", "--input=plain"]),
    ],
)
def test_devices_compute_what_one_does_with_the_global_batch(alone, run, devices, flags):
    cli(*teamwork(run, *devices, *flags))
    assert_close_weights(run, alone(*flags))
    for split in ("train", "eval"):
        losses = [[row["loss"] for row in rows(each, split)] for each in (run, alone(*flags))]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    used = {device for op, _, device, _ in diary(run, "nodes")[0]["nodes"] if "MatMul" in op}
    assert len(used) == int(devices[0][-1])


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["--optimizer=adam", "--optimizer=keras"])
def test_a_killed_run_resumes_bit_for_bit_and_on_fewer_devices_with_the_same_data(alone, run, tmp_path, optimizer):
    flags = ["--logical_cpus=3", optimizer, "--steps=6"]
    cli(*teamwork(tmp_path / "unbroken", *flags))
    cli(*teamwork(run, *flags, "--mishap=SIGKILL", "--mishap_rank=0"), status=-signal.SIGKILL)
    cli(*teamwork(run, *flags, "--mishap="))
    assert differing_weights(run, tmp_path / "unbroken") == []
    cli(*teamwork(run, optimizer, "--logical_cpus=1", "--steps=7"))
    assert [line["guarantee"] for line in history(run)[1:]] == ["exact", "same data"]
    assert_close_weights(run, alone(optimizer))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--logical_cpus=4"], "--batch_size=6 does not split among 4 devices evenly. Use --batch_size=8"),
        (["--num_gpus=2"], "--num_gpus=2, but TensorFlow sees 0 GPUs"),
        (["--num_gpus=2", "--logical_cpus=2"], "Use one"),
        (["--use_amp", "--amp_dtype=float16"], "needs a GPU"),
        (["--logical_cpus=2", "--total_loss"], "The loss includes another device's"),
    ],
)
def test_mistakes_are_usage_errors(run, flags, message):
    assert message in refusal(*teamwork(run, *flags), env={"CUDA_VISIBLE_DEVICES": ""})
    assert not run.exists()
