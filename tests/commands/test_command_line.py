import ast
import sys

import pytest
from support.command_line import ROOT, SUPPORT, TESTS, TOY, cli, command, imported_by, refusal, saved_steps, tiny_resnet

import estimator_harness


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--help"], 0),
        (["resnet", "--help"], 0),
        (["prepare", "images", "-h"], 0),
        (["verify", "--help"], 0),
        (["run", "--help"], 0),
        ([ROOT / "official" / "classifier.py", "--help"], 0),
        (["unet3d", "--exec_mode=train", "--model_dir=absent", "--data_dir=."], 2),
        (["nnunet", "--results=absent", "--data=."], 2),
        (["resnet", "--batch_sise=4"], 2),
        (["resnet", "--preprocessing_type=cub"], 2),
        (["resnet", "--eval_only", "--model_dir=absent"], 2),
        (["resnet", "--model_dir=absent", "--data_dir=absent"], 2),
        (["resnet", "--model_dir=absent", "--data_dir=."], 2),
    ],
)
def test_help_and_usage_errors_load_nothing_slow(words, status):
    assert not imported_by(*words, status=status) & {"tensorflow", "numpy", "PIL", "rich", "sklearn"}


def test_the_data_is_checked_without_tensorflow(shards, run):
    assert "tensorflow" not in imported_by(*tiny_resnet(shards, run), "--batch_size=64", status=2)


@pytest.mark.parametrize(
    ("workload", "usual", "rare", "dead"),
    [
        ("resnet", "--batch_size=32", "--bl_alpha", "--gcp_project"),
        ("efficientnet", "--train_batch_size=32", "--beta_1", "--lookahead"),
    ],
)
def test_help_is_grouped_and_short_and_helpfull_has_the_rest(workload, usual, rare, dead):
    short, full = (cli(workload, word, env={"COLUMNS": "120"}).stdout for word in ("--help", "--helpfull"))
    assert {"Run:", "Network:", "Optimization:", "Hardware:"} <= set(short.splitlines())
    assert len(short.splitlines()) < 100
    assert [word in short for word in (usual, rare, f"{rare}=", dead)] == [True, True, False, False]
    assert all(word in full for word in (usual, f"{rare}=", dead))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "prepare images"),
        (["resnt"], "Did you mean resnet?"),
        (["--batch_size=4"], "Name a workload before --batch_size=4"),
        (["prepare", "image"], "Did you mean images?"),
        (["prepare", "images", "-i", "x"], "--output_dir is required"),
        (["absent.py"], "There is no file absent.py"),
        (["absent.module:build"], "There is no module absent.module"),
        (["json:absent"], "no function absent()"),
        (["resnet", "--model_dir=nonesuch://run"], "scheme 'nonesuch' not implemented"),
        (["resnet", f"--model_dir={__file__}/run"], "is not a folder"),
        (["resnet", "--model_dir=ram://lr[0.1]"], "takes the [ for a pattern"),
        (["resnet", "--export_only"], "--export_dir"),
        (["resnet", "--benchmark", "--eval_only"], "Leave one out"),
        (["-np", "two", "resnet"], "expected the number of processes"),
        (["-np", "2", "doctor"], "runs in one process"),
        (["resnet", "--hparams_from=absent"], "there is no absent"),
        (["audit", "shw"], "Did you mean show?"),
        (["audit", "show"], "audit show RUN"),
        (["audit", "show", TESTS], "is not a run folder"),
        (["audit", "list", SUPPORT / "workloads"], "There is no run"),
        (["audit", "report", ".", "--output=hparams.json"], "does not end in .html"),
        (["verify"], "Name the workload"),
        (["verify", "resnet", "--eval_only"], "verify trains"),
    ],
)
def test_mistakes(words, message):
    assert message in refusal(*words)


def test_more_gpus_than_exist(shards, run):
    assert "--num_gpus=8" in refusal(*tiny_resnet(shards, run), "--num_gpus=8", env={"CUDA_VISIBLE_DEVICES": ""})
    assert not run.exists()


def test_a_workload_loads_by_module_name_too(run):
    cli("workloads.toy:build", f"--model_dir={run}", "--epochs=1", cwd=SUPPORT)
    assert saved_steps(run) == [0, 2]
    assert "--model_dir is required" in refusal(TOY)


def test_the_package_runs_as_resnet():
    assert "--resnet_size" in command(sys.executable, "-m", "resnet_like", "--help").stdout


def test_importing_us_defines_no_global_flag():
    script = (
        "from absl import flags; before = set(flags.FLAGS); import estimator_harness as harness;"
        "harness.main(['resnet', '--batch_size=0']); print(set(flags.FLAGS) - before)"
    )
    assert command(sys.executable, "-c", script).stdout == "set()\n"


def imports_in(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "other"), [("resnet_like", "unet3d"), ("unet3d", "resnet_like"), ("official", "resnet_like")]
)
def test_imports_point_one_way(package, other):
    assert not [name for each in ("estimator_harness", other) for name in imports_in(each) if name.startswith(package)]
    used = {name for name in imports_in(package) if name.startswith("estimator_harness")}
    assert used
    assert used <= {f"estimator_harness.{name}" for name in estimator_harness.__all__}
