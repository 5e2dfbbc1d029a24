"""Evaluation and prediction replace no file that an earlier launch has written."""

import yaml
from support.reference_arrays import params_of

from resnet_like.efficientnet import workload as efficientnet
from resnet_like.efficientnet.original.log import TrainerLog
from resnet_like.resnet import workload as resnet
from resnet_like.resnet.original.log_lines import HookLines


def test_each_evaluation_keeps_its_parameters(tmp_path):
    for data in ("own", "other", "own", "other"):
        params = params_of(
            efficientnet.build(), model_dir=str(tmp_path), data_dir=data, eval_only=True, log_filename=""
        )
        flags = {name: params[name] for name in ("data_dir", *efficientnet.flags.ALIASES.values())}
        params.update(recorded_flags=flags, model_config={})
        TrainerLog(params).open()
    written = [yaml.safe_load(path.read_text())["data_dir"] for path in sorted(tmp_path.iterdir())]
    assert (written, (tmp_path / "eval_params.yaml").exists()) == (["other", "own"], True)


def test_an_evaluation_keeps_the_benchmark_record_of_the_training(tmp_path):
    (tmp_path / "benchmark_run.log").write_text("training")
    logger = {"benchmark_logger_type": "BenchmarkFileLogger", "benchmark_log_dir": str(tmp_path)}
    params = params_of(resnet.build(), **logger, recorded_flags={"benchmark_test_id": None})
    HookLines(params).evaluation({"step": 1, "split": "eval", "loss": 1.0})
    assert (tmp_path / "benchmark_run.log").read_text() == "training"
    assert len(list(tmp_path.glob("benchmark_run-*.log"))) == 1
