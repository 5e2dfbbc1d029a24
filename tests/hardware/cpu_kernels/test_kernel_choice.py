"""Which kernels a launch takes, and that its record says so."""

import sys
from pathlib import Path

import pytest
from support.command_line import ROOT, cli, command, history
from support.kernel_runs import needs_kernels
from support.ranks import diary, teamwork

from estimator_harness.hardware.cpu_kernels import building, choice
from estimator_harness.run_folder.provenance import machine

pytestmark = pytest.mark.skipif(not building.is_supported(), reason="the CPU kernels are for Linux on x86-64")
AVX2 = "avx2 fma"
AVX512 = f"{AVX2} avx512f avx512bw avx512cd avx512dq avx512vl"


@pytest.fixture
def cpu(monkeypatch):
    for name in (choice.SWITCH, "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"):
        monkeypatch.delenv(name, raising=False)
    return lambda features: monkeypatch.setattr(machine, "hardware", lambda: {"cpu_features": features})


@pytest.mark.parametrize(
    ("features", "variables", "expected", "has_bfloat16"),
    [
        ("avx", {}, None, False),
        (AVX2, {}, "AVX2", False),
        (f"{AVX2} avx512f avx512cd", {}, "AVX2", False),
        (AVX512, {}, "AVX-512", False),
        (f"{AVX512} avx512_bf16", {}, "AVX-512", True),
        (f"{AVX512} avx512_bf16 amx_bf16", {}, "AVX-512", False),
        (f"{AVX512} avx512_bf16", {"ONEDNN_MAX_CPU_ISA": "avx2"}, "AVX2", False),
        (AVX512, {"DNNL_MAX_CPU_ISA": "SSE41"}, None, False),
        (AVX512, {"TF_ENABLE_ONEDNN_OPTS": "0"}, None, False),
        (f"{AVX512} avx512_bf16", {choice.SWITCH: "0"}, None, False),
    ],
)
def test_the_cpu_and_the_variables_decide(cpu, monkeypatch, features, variables, expected, has_bfloat16):
    cpu(features)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (choice.instruction_set(), choice.multiplies_in_bfloat16()) == (expected, has_bfloat16)


def test_a_library_from_other_sources_is_not_used(cpu, monkeypatch, capsys):
    cpu(AVX2)
    monkeypatch.setattr(building, "source_digest", lambda: "changed")
    monkeypatch.setattr(choice, "_is_built", choice._is_built.__wrapped__)
    assert choice.instruction_set() is None
    assert "install the package again" in capsys.readouterr().err


@needs_kernels
def test_a_resume_with_other_kernels_is_not_called_exact(run):
    cli(*teamwork(run, "--steps=2"))
    assert "HarnessMatMul" in {op for op, *_ in diary(run, "nodes")[0]["nodes"]}
    assert choice.description() in history(run)[0]["arithmetic"]["kernels"]
    cli(*teamwork(run, "--steps=4"), env={choice.SWITCH: "0"})
    assert history(run)[-1]["guarantee"] == "same data"


@needs_kernels
def test_mirrored_devices_get_the_kernels_too(run):
    cli(*teamwork(run, "--steps=2", "--logical_cpus=2"))
    products = {op for op, *_ in diary(run, "nodes")[0]["nodes"] if "MatMul" in op}
    assert products == {"HarnessMatMul"}


@pytest.mark.slow
@needs_kernels
def test_the_build_for_avx2_passes_the_same_tests():
    files = [Path(__file__).with_name(f"test_kernel_{name}.py") for name in ("formulas", "products")]
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not bfloat16", *files]
    done = command(*words, cwd=ROOT, env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert " passed" in done.stdout
    assert "skipped" not in done.stdout
