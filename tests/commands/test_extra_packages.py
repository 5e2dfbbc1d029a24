"""What `./run.sh add` installs and lists, with an installer that only takes notes."""

import pytest

from estimator_harness.commands.installing.extra_packages import main

UV = """#!/bin/bash
while [[ $1 != --constraints ]]; do shift; done
grep -q '^numpy==' "$2" && grep -q '^tensorflow-gpu ;' "$4" || exit 9
shift 4
[[ $* != *broken* ]] || { echo "cannot build $*" >&2; exit 1; }
printf '%s\\n' "$@" >>installed
"""


@pytest.fixture
def add(tmp_path, monkeypatch, capfd):
    """Returns what was installed, what is listed and what was said."""
    monkeypatch.chdir(tmp_path)
    uv, pins, listing, installed = (tmp_path / name for name in ("uv", "pins.txt", "list.txt", "installed"))
    uv.write_text(UV)
    uv.chmod(0o755)
    pins.write_text("numpy==1.26.4\nscipy==1.1 ; python_version < '3'\nscipy==1.17.1\ntensorflow==2.15.1\n")

    def run(*words, status=0):
        installed.write_text("")
        assert main(str(uv), str(pins), str(listing), *words) == status
        listed = listing.read_text().splitlines()[1:] if listing.exists() else None
        return installed.read_text().splitlines(), listed, capfd.readouterr().err

    return run


def test_an_old_repositorys_requirements_are_fitted_to_the_stack(add, tmp_path):
    old = "tensorflow_gpu==1.13.1  # or:\r\nTensorFlow<2\r\nnumpy==1.16\r\nscipy >= 1.0\r\n-r more.txt\r\n"
    (tmp_path / "old.txt").write_text(old, encoding="utf-16")
    (tmp_path / "more.txt").write_text("-r old.txt\ndocopt==0.6.2 \\\n  --hash=sha256:ab\nhorovod\n-e .\n")
    installed, listed, said = add("-r", "old.txt")
    assert installed == ["numpy", "scipy >= 1.0", "docopt==0.6.2", "-e", str(tmp_path)]
    assert listed == [*installed[:3], f"-e {tmp_path}"]
    assert "tensorflow_gpu==1.13.1 is left out" in said
    assert "numpy==1.16 is taken as numpy 1.26.4" in said
    assert add()[0] == installed


def test_only_what_was_installed_is_listed_and_the_reason_is_shown_once(add):
    installed, listed, said = add("broken==0.1", "tqdm", status=1)
    assert installed == listed == ["tqdm"]
    assert said.count("cannot build") == 1
    assert said.endswith("./run.sh add broken\n")


def test_a_new_line_replaces_the_packages_old_one_and_keeps_the_rest(add, tmp_path):
    (tmp_path / "list.txt").write_text("\n# mine\nSome_Package==1  # why\nbroken\ntqdm")
    assert add("some-package==2")[1] == ["# mine", "broken", "tqdm", "some-package==2"]
    installed, _, said = add(status=1)
    assert installed == ["tqdm", "some-package==2"]
    assert "broken could not be installed" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-r", "absent.txt"], "absent.txt cannot be read"),
        (["tqdm", "-r", "conda.txt"], "conda.txt, line 2: 'zlib=1.2=h7b' is not a requirement"),
        (["--upgrade", "tqdm"], "--upgrade names no package"),
    ],
)
def test_a_mistake_installs_nothing(add, tmp_path, words, message):
    (tmp_path / "conda.txt").write_text("six\nzlib=1.2=h7b\n")
    installed, listed, said = add(*words, status=2)
    assert (installed, listed) == ([], None)
    assert message in said
