"""Formats the results of a check as text."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from estimator_harness.tf1.checking.findings import Finding, Results

_SHOWN_LINES = 5


def report(results: Results) -> str:
    return "\n".join([*_findings(results.findings), *_advice(results), _summary(results), *_installing(results)])


def _findings(findings: Iterable[Finding]) -> Iterator[str]:
    lines = defaultdict(list)
    for file, line, message in sorted({(file, line, problem.message) for file, line, problem in findings}):
        lines[file, message].append(line)
    for (file, message), (first, *others) in lines.items():
        yield f"{_shown(file)}:{first}: {message}{_also_on(others)}"


def _also_on(lines: list[int]) -> str:
    if not lines:
        return ""
    rest = f" and {len(lines) - _SHOWN_LINES} more" * (len(lines) > _SHOWN_LINES)
    return f" (Also on line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_SHOWN_LINES]))}{rest}.)"


def _advice(results: Results) -> Iterator[str]:
    first_for = {each.folder: each for each in reversed(results.off_the_path)}
    for file, line, module, folder in reversed(first_for.values()):
        setting = f"PYTHONPATH={shlex.quote(_shown(folder))}"
        yield f"{_shown(file)}:{line}: {module} is not on the script's path. Run it with {setting}."


def _summary(results: Results) -> str:
    problems = {finding.problem for finding in results.findings}
    counts = {
        ("name that will not work", "names that will not work"): {
            each.name for each in problems if each.name and not each.is_missing_package
        },
        ("missing package", "missing packages"): {each.name for each in problems if each.is_missing_package},
        ("file that Python cannot read", "files that Python cannot read"): {
            str(finding.file) for finding in results.findings if not finding.problem.name
        },
    }
    found = ", ".join(f"{len(each)} {words[len(each) > 1]}" for words, each in counts.items() if each)
    nothing = "nothing else stands in the way" if results.off_the_path else "nothing stands in the way"
    checked = f"Checked {len(results.files)} file{'s' * (len(results.files) != 1)}"
    return f"{checked}: {found or nothing + ' of run --tf1'}."


def _installing(results: Results) -> Iterator[str]:
    if not (requirements := sorted({finding.problem.requirement for finding in results.findings} - {""})):
        return
    command = ["pip", "install"]
    if wrapper := os.environ.get("ESTIMATOR_HARNESS_WRAPPER"):
        stack = os.environ.get("ESTIMATOR_HARNESS_STACK")
        command = [wrapper, *[f"--stack={stack}"] * bool(stack), "add"]
    yield f"To install what is missing: {shlex.join([*command, *requirements])}"


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
