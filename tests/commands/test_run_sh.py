"""`run.sh`'s decisions, in a copy of it whose installer only takes notes. CI's own install runs the real one."""

import platform
import re
import shutil
import sys
import tarfile

import pytest
from support.command_line import ROOT, command, contents

NOTE_TAKING_UV = """#!/bin/bash
[[ $1 == --version ]] && exit
echo "$*" >>"$NOTES"
if [[ $1 == venv ]]; then
  [[ ${*: -2:1} =~ ${PYTHONS:-.} ]] || exit 2
  mkdir -p "${@: -1}/bin"
  for name in python estimator-harness; do
    printf '#!/bin/bash\\nprintf "%%s\\\\n" "$PWD" "$@"\\n' >"${@: -1}/bin/$name"
    chmod +x "${@: -1}/bin/$name"
  done
fi
[[ $1 == pip ]] || exit 0
if [[ -n ${OFFLINE:-} && ! ( $OFFLINE == cached && $* == *--offline ) ]]; then echo "no route to host" >&2; exit 2; fi
[[ $* != *--dry-run* ]] || exit 0
bin=${6%/python}
rm -f "$bin/tool" "$bin/mpirun"
printf '#!%s\\n' "$6" >"$bin/tool"
: >"$bin/mpirun"
if [[ -n ${BREAKS:-} ]]; then rm "$6"; printf '#!/bin/bash\\necho ImportError; exit 1\\n' >"$6"; chmod +x "$6"; fi
[[ -z ${INTERRUPT:-} ]] || kill -KILL $PPID
"""
SHELL_TOOLS = ("bash", "chmod", "cksum", "cp", "dirname", "flock", "grep", "head", "mkdir", "mv", "readlink", "rm")


class Checkout:
    def __init__(self, tmp_path):
        self.root, self.programs, self.notes = tmp_path / "my checkout", tmp_path / "bin", tmp_path / "notes"
        self.root.mkdir()
        self.programs.mkdir()
        for name in (
            "run.sh",
            "requirements.txt",
            "requirements-horovod.txt",
            "requirements-current.txt",
            "pyproject.toml",
        ):
            shutil.copy(ROOT / name, self.root)
        for name in filter(shutil.which, SHELL_TOOLS):
            (self.programs / name).symlink_to(shutil.which(name))
        self.add_program("uv", NOTE_TAKING_UV)

    def add_program(self, name, text):
        (self.programs / name).write_text(text)
        (self.programs / name).chmod(0o755)

    def run(self, *words, status=0, **env):
        """Returns what uv was asked to do, apart from its dry runs."""
        self.notes.write_text("")
        env = {"PATH": str(self.programs), "NOTES": str(self.notes), "PYENV_ROOT": str(self.root / "pyenv"), **env}
        self.done = command(self.root / "run.sh", *words, status=status, env=env, cwd=self.programs)
        return [note for note in self.notes.read_text().splitlines() if "--dry-run" not in note]

    def add_gpus(self, count):
        lines = "".join(f"echo 'GPU {index}: NVIDIA A100 (UUID: GPU-{index})'\n" for index in range(count))
        self.add_program("nvidia-smi", f"#!/bin/bash\n{lines}")

    def environments(self):
        return sorted(path.name for path in self.root.glob(".venv*"))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "ESTIMATOR_HARNESS_TRANSPORT"):
        monkeypatch.delenv(name, raising=False)
    return Checkout(tmp_path)


def verbs(notes):
    return [note.split()[0] for note in notes]


def test_it_installs_once_and_passes_arguments_whole_from_any_folder(checkout):
    venv, install = checkout.run()
    assert "--python 3.11" in venv
    assert "--compile-bytecode" in install
    demo = [str(checkout.programs), "resnet", f"--flagfile={checkout.root}/flags/digits.flags"]
    assert checkout.done.stdout.splitlines() == demo
    assert checkout.run("resnet", "--model_dir=a b", "$(x)") == []
    assert checkout.done.stdout.splitlines() == [str(checkout.programs), "resnet", "--model_dir=a b", "$(x)"]
    assert checkout.done.stderr == ""


def test_an_interrupted_install_starts_again(checkout):
    checkout.run(status=137, INTERRUPT="1")
    (checkout.root / ".venv.next" / "half-written").touch()
    assert verbs(checkout.run()) == ["venv", "pip"]
    assert not (checkout.root / ".venv" / "half-written").exists()
    assert checkout.environments() == [".venv"]
    assert (checkout.root / ".venv" / "bin" / "tool").read_text() == f"#!{checkout.root}/.venv/bin/python\n"
    assert not (checkout.root / ".venv" / "bin" / "mpirun").exists()


def test_new_pins_update_the_environment_and_a_move_rebuilds_it(checkout):
    checkout.run()
    (checkout.root / "requirements.txt").write_text("six==1.17.0\n")
    assert verbs(checkout.run()) == ["pip"]
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert verbs(checkout.run()) == ["venv", "pip"]


def test_changed_or_lost_cpu_kernels_are_built_again(checkout):
    (native := checkout.root / "estimator_harness/hardware/cpu_kernels/native").mkdir(parents=True)
    (native / "avx2-1.so").touch()
    checkout.run()
    (native / "plugin.cc").write_text("// new")
    assert "--reinstall-package" in checkout.run()[-1]
    assert checkout.run() == []
    (native / "avx2-1.so").unlink()
    assert verbs(checkout.run()) == ["pip"]


@pytest.mark.parametrize("change", ["pins", "gpu", "move"])
@pytest.mark.parametrize("mishap", ["OFFLINE", "INTERRUPT", "BREAKS"])
def test_a_failed_install_leaves_the_environment_as_it_was(checkout, change, mishap):
    checkout.run()
    (checkout.root / ".venv" / "installed-by-hand").touch()
    if change == "pins":
        (checkout.root / "requirements.txt").write_text("six==1.17.0\n")
    elif change == "gpu":
        checkout.add_gpus(1)
    else:
        checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    before = contents(checkout.root / ".venv")
    status = 137 if mishap == "INTERRUPT" else int(change == "move")
    for _ in range(2):
        checkout.run("doctor", status=status, **{mishap: "1"})
        assert contents(checkout.root / ".venv") == before
        assert (
            (checkout.done.stdout.splitlines()[1:] == ["doctor"])
            == ("going on" in checkout.done.stderr)
            == (not status)
        )
    assert checkout.run()
    assert checkout.run() == []
    assert checkout.environments() == [".venv"]
    assert (checkout.root / ".venv" / "installed-by-hand").exists() == (change != "move")


def test_a_kill_between_the_two_renames_needs_no_network_to_mend(checkout):
    checkout.run()
    (checkout.root / ".venv").rename(checkout.root / ".venv.ready")
    (checkout.root / ".venv.old-1").mkdir()
    assert checkout.run(OFFLINE="1") == []
    assert checkout.environments() == [".venv"]


def test_a_moved_checkout_is_rebuilt_from_the_cache_without_a_network(checkout):
    checkout.run()
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert checkout.run(OFFLINE="cached")[-1].endswith("--offline")
    assert checkout.run() == []


def test_an_environment_on_another_disk_stays_there(checkout, tmp_path):
    checkout.run()
    (checkout.root / ".venv").rename(tmp_path / "roomy")
    (checkout.root / ".venv").symlink_to(tmp_path / "roomy")
    checkout.run("cuda")
    assert (checkout.root / ".venv").is_symlink()
    assert (tmp_path / "roomy" / "bin" / "tool").read_text() == f"#!{tmp_path}/roomy/bin/python\n"


def test_cuda_is_added_when_a_gpu_appears_that_the_launch_may_use(checkout):
    checkout.add_program("nvidia-smi", "#!/bin/bash\necho 'No devices were found'; exit 6")
    assert "and-cuda" not in " ".join(checkout.run())
    checkout.add_gpus(1)
    assert checkout.run("resnet", "--num_gpus=0") == []
    assert checkout.run(CUDA_VISIBLE_DEVICES="") == checkout.run(CUDA_VISIBLE_DEVICES="-1") == []
    (install,) = checkout.run()
    assert "tensorflow[and-cuda]" in install
    assert checkout.run() == []


def test_a_login_node_prepares_cuda_and_keeps_it_through_new_pins_and_a_move(checkout):
    checkout.run()
    checkout.run("cuda", status=1, OFFLINE="1")
    assert "and-cuda" in checkout.run("cuda")[-1]
    assert checkout.done.stdout == ""
    (checkout.root / "requirements.txt").write_text("six==1.17.0\n")
    assert "and-cuda" in checkout.run()[-1]
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert "and-cuda" in checkout.run()[-1]
    checkout.add_gpus(1)
    assert checkout.run(OFFLINE="1") == []
    assert checkout.done.stderr == ""


def builds_horovod(checkout, *words, **env):
    """Returns whether the wheel was built. This `python` echoes its arguments, which uv gets as the wheel's path."""
    return "estimator_harness.ranks.build" in checkout.run(*words, **env)


def test_horovod_is_built_on_request_and_kept_up_to_date(checkout):
    assert verbs(checkout.run("-np", "2", "resnet")) == ["venv", "pip"]
    assert checkout.done.stdout.splitlines()[1:] == ["-np", "2", "resnet"]
    assert builds_horovod(checkout, "-np", "2", "resnet", ESTIMATOR_HARNESS_TRANSPORT="horovod")
    needs, *wheel = checkout.run("horovod")
    assert "cloudpickle==" in needs
    assert "horovod==" not in needs
    assert wheel[-1] == "horovod==0.28.1"
    assert checkout.run("--np=16", "resnet") == []
    (checkout.root / "requirements-horovod.txt").write_text("six==1.17.0\nhorovod==0.29\n")
    assert not builds_horovod(checkout, "-np", "1", "resnet")
    assert builds_horovod(checkout, "-np", "2", "resnet")


def test_several_gpus_get_horovod_if_it_can_have_nccl(checkout):
    ranks = ("-np", "2", "resnet")
    checkout.add_gpus(1)
    assert not builds_horovod(checkout, *ranks)
    checkout.add_gpus(2)
    assert not builds_horovod(checkout, *ranks, CUDA_VISIBLE_DEVICES="1")
    assert not builds_horovod(checkout, *ranks, "--num_gpus=0")
    assert not builds_horovod(checkout, *ranks, ESTIMATOR_HARNESS_TRANSPORT="mpi")
    assert not builds_horovod(checkout, "--stack=current", *ranks)
    python = checkout.root / ".venv" / "bin" / "python"
    python.write_text(python.read_text() + "[[ $* != *toolchain || -z $NO_NVCC ]]\n")
    assert not builds_horovod(checkout, *ranks, NO_NVCC="1")
    assert not builds_horovod(checkout, *ranks, OFFLINE="1")
    assert checkout.done.stdout.splitlines()[1:] == list(ranks)
    assert builds_horovod(checkout, *ranks)


def test_each_stack_has_its_own_environment_and_pins(checkout):
    venv, install, garden = checkout.run("--stack=current", "-np", "2", "resnet")
    assert venv.endswith(f"--python 3.13 {checkout.root}/.venv-current.next")
    assert "requirements-current.txt" in install
    assert ".venv-current.next/bin/python --no-deps tf-models-official==" in garden
    assert checkout.done.stdout.splitlines()[1:] == ["-np", "2", "resnet"]
    assert checkout.run("--stack", "current") == []
    assert "digits.flags" in checkout.done.stdout
    assert verbs(checkout.run()) == ["venv", "pip"]
    assert checkout.run("--stack=classic") == []


@pytest.mark.parametrize("words", [["--stack=newest"], ["--stack="], ["--stack"], ["--stack=current", "horovod"]])
def test_a_wrong_stack_installs_nothing(checkout, words):
    assert checkout.run(*words, status=2) == []
    assert "classic" in checkout.done.stderr


def test_python_3_10_serves_the_classic_stack_also_from_pyenv(checkout):
    python = checkout.root / "pyenv" / "versions" / "3.10.4" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.touch(0o755)
    *_, venv, _ = checkout.run(PYTHONS="pyenv")
    assert venv.endswith(f"--python {python} {checkout.root}/.venv.next")


def test_without_an_old_python_it_falls_back_to_the_current_stack_and_says_so(checkout):
    checkout.run("--stack=classic", status=1, PYTHONS="3.12")
    assert "neither find nor download Python 3.11" in checkout.done.stderr
    assert "requirements-current.txt" in checkout.run("doctor", PYTHONS="3.12")[-2]
    assert "the current stack is used" in checkout.done.stderr
    assert checkout.run("doctor") == []
    assert "the current stack is used" in checkout.done.stderr
    assert checkout.done.stdout.splitlines()[1:] == ["doctor"]
    checkout.run("--stack=classic")
    checkout.run("doctor")
    assert checkout.done.stderr == ""


def test_a_python_without_pip_downloads_uv(checkout, tmp_path):
    checkout.add_program("python3", f'#!/bin/bash\n[[ $1 != -m ]] && exec "{sys.executable}" "$@"')
    uv = (checkout.programs / "uv").rename(tmp_path / "uv")
    mirror = {"UV_INSTALLER_GITHUB_BASE_URL": (tmp_path / "mirror").as_uri()}
    checkout.run(status=1, **mirror)
    assert "uv could not be fetched" in checkout.done.stderr

    version = re.search(r"^uv_version=(.*)", (ROOT / "run.sh").read_text(), re.MULTILINE)[1]
    release = tmp_path / "mirror" / "astral-sh" / "uv" / "releases" / "download" / version
    release.mkdir(parents=True)
    name = f"uv-{platform.machine()}-unknown-linux-musl"
    with tarfile.open(release / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(uv, f"{name}/uv")
    assert verbs(checkout.run(**mirror)) == ["venv", "pip"]


def extra_calls(checkout):
    """What follows the list's path in each call of `extra_packages`, which this `python` echoes."""
    calls = checkout.done.stderr.split("estimator_harness.commands.installing.extra_packages\n")[1:]
    return [call.partition(f"{checkout.root}/extra-requirements.txt\n")[2].splitlines() for call in calls]


def test_add_passes_its_words_from_the_callers_folder_and_runs_nothing(checkout):
    assert checkout.run("add", status=2) == []
    assert "add -r requirements.txt" in checkout.done.stderr
    checkout.run("--stack=current", "add", "tqdm>=4", "-r", "my list.txt")
    assert extra_calls(checkout) == [["tqdm>=4", "-r", "my list.txt"]]
    assert f"{checkout.programs}\n-I\n" in checkout.done.stderr
    assert "requirements-current.txt" in checkout.done.stderr
    assert checkout.done.stdout == ""


def test_listed_packages_return_after_an_edit_a_refresh_and_on_the_other_stack(checkout):
    def installs_them(*words):
        checkout.run(*words)
        return extra_calls(checkout) == [[]]

    assert not installs_them()
    (checkout.root / "extra-requirements.txt").write_text("tqdm\n")
    assert installs_them()
    assert not installs_them()
    (checkout.root / "requirements.txt").write_text("six==1.17.0\n")
    assert installs_them()
    assert installs_them("--stack=current")


def test_a_listed_package_that_fails_leaves_the_environment_working(checkout):
    checkout.run()
    (checkout.root / "extra-requirements.txt").write_text("tdqm\n")
    (checkout.root / ".venv" / "bin" / "python").write_text("#!/bin/bash\necho 'no such package' >&2; exit 1")
    for _ in range(2):
        assert checkout.run("doctor") == []
        assert "no such package" in checkout.done.stderr
        assert checkout.done.stdout.splitlines()[1:] == ["doctor"]
    assert checkout.run("add", "tdqm", status=1) == []


@pytest.mark.parametrize(
    ("words", "expressions"),
    [([], []), (["--all"], [""]), (["-x", "--all", "tests"], [""]), (["-m", "slow", "--all"], ["", "slow"])],
)
def test_all_selects_every_test_unless_the_user_names_a_marker(checkout, words, expressions):
    checkout.run("test", *words)
    _, arguments = checkout.done.stdout.split("-m\npytest\n")
    assert re.findall(r"(?m)^-m\n(.*)$", arguments) == expressions
    assert "--all" not in arguments
