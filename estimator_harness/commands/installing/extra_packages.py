"""Installs the packages that a user's scripts need, under the stack's pins. `run.sh` calls it in the environment.

python -m estimator_harness.commands.installing.extra_packages UV PINS LIST            installs what the list holds
python -m estimator_harness.commands.installing.extra_packages UV PINS LIST WORD...    installs packages, and lists them
"""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from estimator_harness.base.console import say
from estimator_harness.base.errors import HarnessError
from estimator_harness.base.text_files import read_text
from estimator_harness.commands.installing.requirements import Wanted, from_file, from_words, name_in

# Each of these packages would overwrite the files of a pinned package, under a name that the pins do not constrain.
_OTHER_BUILDS = (
    *("intel-tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-rocm", "tensorflow-tensorboard"),
    *("tb-nightly", "tf-estimator-nightly", "tf-keras-nightly", "tf-nightly", "tf-nightly-cpu", "tf-nightly-gpu"),
    "keras-nightly",
)
_HEADER = "# Packages that run.sh installs into both stacks. `./run.sh add` appends to this list, and so may you.\n"


@dataclass(frozen=True)
class Installer:
    uv: str
    pins: Path

    def fitted(self, packages: Iterable[Wanted]) -> Iterator[Wanted]:
        """Yields the packages without those that the stack provides, and without versions that its pins rule out."""
        pins = (pin for pin in from_file(self.pins) if pin.applies_here)
        versions = {pin.name: pin.pinned_version for pin in pins}
        for package in packages:
            if package.name in ("tensorflow", *_OTHER_BUILDS):
                _tell(f"{package.text} is left out: the stack has TensorFlow, and `run --tf1` gives it the 1.x API.")
            elif package.name == "horovod":
                _tell(f"{package.text} is left out: `./run.sh horovod` builds Horovod.")
            elif (version := versions.get(package.name)) and not package.allows(version):
                _tell(f"{package.text} is taken as {package.name} {version}, which the stack pins.")
                yield Wanted.from_text(package.name)
            else:
                yield package

    def install(self, packages: Sequence[Wanted]) -> list[Wanted]:
        """Installs the packages, and returns those that failed. One failure does not keep the others out."""
        if not packages or (len(packages) > 1 and self._run(packages, is_a_trial=True)):
            return []
        return [package for package in packages if not self._run([package])]

    def _run(self, packages: Sequence[Wanted], *, is_a_trial: bool = False) -> bool:
        """Runs uv, and returns whether it succeeded. A failure leaves the environment unchanged."""
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as overrides:
            overrides.write("".join(f"{name} ; sys_platform == 'none'\n" for name in _OTHER_BUILDS))
            overrides.flush()
            command = [self.uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", sys.executable]
            # uv splits these two paths at spaces, which the checkout's may have.
            command += ["--constraints", self.pins.name, "--overrides", overrides.name]
            command += [word for package in packages for word in package.arguments]
            stderr = subprocess.DEVNULL if is_a_trial else None
            return subprocess.run(command, cwd=self.pins.parent, stderr=stderr, check=False).returncode == 0


def restore(installer: Installer, listing: Path) -> None:
    """Installs every package that the file `listing` names."""
    if failed := installer.install(list(installer.fitted(from_file(listing)))):
        raise HarnessError(
            f"{_joined(failed)} could not be installed, for the reason above. Correct or remove that in {listing}."
        )


def add(installer: Installer, listing: Path, words: Sequence[str]) -> None:
    """Installs the packages that `words` name, and adds them to the file `listing`."""
    packages = list(installer.fitted(from_words(words)))
    failed = installer.install(packages)
    if added := [package for package in packages if package not in failed]:
        _record(added, listing)
        _tell(f"{_joined(added)}: installed, and listed in {listing}.")
    if failed:
        raise HarnessError(
            f"{_joined(failed)} could not be installed, for the reason above, and nothing was listed for that."
            + _without_versions(failed)
        )


def _record(packages: Sequence[Wanted], listing: Path) -> None:
    """Adds the packages to the list, replacing their old lines. The user's other lines and comments stay."""
    text = read_text(listing) if listing.exists() else _HEADER
    new = dict.fromkeys(package.text for package in packages)
    names = {package.name for package in packages if package.name}
    kept = [line for line in text.splitlines() if line not in new and name_in(line) not in names]
    listing.write_text("".join(f"{line}\n" for line in (*kept, *new)), encoding="utf-8")


def _without_versions(failed: Sequence[Wanted]) -> str:
    if not (names := [package.name for package in failed if package.asks_for_a_version]):
        return ""
    stack = os.environ.get("ESTIMATOR_HARNESS_STACK")
    command = [os.environ.get("ESTIMATOR_HARNESS_WRAPPER", "./run.sh"), *[f"--stack={stack}"] * bool(stack), "add"]
    return f" An old release seldom fits a new Python. To take one that does: {shlex.join([*command, *names])}"


def _joined(packages: Iterable[Wanted]) -> str:
    return ", ".join(package.text for package in packages)


def _tell(message: str) -> None:
    say(f"run.sh: {message}")


def main(uv: str, pins: str, listing: str, *words: str) -> int:
    installer = Installer(uv, Path(pins))
    try:
        if words:
            add(installer, Path(listing), words)
        else:
            restore(installer, Path(listing))
    except HarnessError as error:
        _tell(str(error))
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
