"""Checks what `--dry_run` prints, and that resuming at a late step costs no more than at an early one."""

import re

import numpy as np
import pytest
from support.command_line import FOUR_EPOCHS, TOY, cli, contents, refusal, rows, tiny_resnet, toy, weights

from estimator_harness import Shard
from estimator_harness.inputs.order import ExampleOrder


def planned(done):
    return dict(re.findall(r"(?m)^  (\S+(?: \S+)?) {2,}(.*(?:\n {4,}.*)*)", done.stdout))


def test_the_plan_of_a_new_run_predicts_the_run_and_writes_nothing(finished, shards, run, tmp_path):
    flags = [*FOUR_EPOCHS, "--save_checkpoints_secs=0", "--num_best_ckpt_to_keep=4", "--num_gpus=4", "--dry_run"]
    done = cli(*tiny_resnet(shards, run), *flags, env={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert not list(tmp_path.iterdir())
    assert "Warning: A real launch on this machine would be refused: --num_gpus=4" in done.stderr
    plan = planned(done)
    assert plan["checkpoint"] == "none, so fresh weights"
    assert plan["steps"] == "32 remain, from 0 to 32"
    assert plan["evaluations"] == "4 remain, at steps 8, 16, 24, 32"
    count, kilobytes = re.search(r"in (\d+) checkpoints of ([\d.]+) kB", plan["disk"]).groups()
    assert int(count) == 5 + 4 + 4
    real = (finished[0] / "model.ckpt-32.data-00000-of-00001").stat().st_size
    assert float(kilobytes) * 1000 == pytest.approx(real, abs=100)


def test_the_plan_of_a_resume_names_checkpoint_damage_pending_evaluation_and_changes(toy_run):
    (toy_run / "model.ckpt-10.index").write_bytes(b"")
    (toy_run / "metrics.jsonl").unlink()
    before = contents(toy_run)
    plan = planned(toy(toy_run, "--dry_run", "--epochs=5", "--keep_checkpoint_max=2"))
    assert plan["checkpoint"] == str(toy_run / "model.ckpt-7")
    assert plan["damaged"].startswith("model.ckpt-10")
    assert (plan["steps"], plan["evaluations"]) == ("5 remain, from 7 to 12", "3 remain, at steps 7, 10, 12")
    assert re.split(r"\n +", plan["changes"]) == ["--epochs: 4 -> 5 (tracked)", "--keep_checkpoint_max: 5 -> 2 (free)"]
    assert plan["guarantee"].startswith("exact")
    assert "--seed: 0 -> 1" in refusal(TOY, f"--model_dir={toy_run}", "--dry_run", "--seed=1")
    assert "--clean has deleted" in planned(toy(toy_run, "--dry_run", "--clean"))["checkpoint"]
    assert "no training" in planned(toy(toy_run, "--dry_run", "--eval_only"))["would do"]
    assert contents(toy_run) == before


def test_a_resume_after_a_million_steps_reads_neither_the_old_examples_nor_the_old_rows(unbroken, run, tmp_path):
    np.savez(tmp_path / "late.npz", **{**weights(unbroken), "global_step": np.int64(1_000_000)})
    run.mkdir()
    (run / "metrics.jsonl").write_text('reading this far is an error\n{"step": 999900, "split": "train"}\n')
    done = toy(run, "--seed=0", f"--foreign={tmp_path / 'late.npz'}", "--steps=1000002")
    assert "Resuming from step 1000000" in done.stderr
    (run / "metrics.jsonl").write_text((run / "metrics.jsonl").read_text().partition("\n")[2])
    assert [row["step"] for row in rows(run, "eval")] == [1_000_002]
    order = ExampleOrder(10, 4, seed=0)
    wanted = order.examples(order.positions(1_000_000, Shard())).tolist()
    assert f'"index": {wanted}' in next(line for line in (tmp_path / "run 1.diary").open() if '"ran": "train"' in line)
