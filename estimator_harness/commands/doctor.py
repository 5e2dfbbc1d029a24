"""The `doctor` command, which checks this environment or a TF1 script, and says how to fix what is missing."""

import sys

from estimator_harness.api.workload import Command
from estimator_harness.base.errors import Outcome, Reported, UsageError
from estimator_harness.options.settings import Settings
from estimator_harness.tf1.enabling import enable_estimator


def _run(settings: Settings) -> None:
    if settings.operands:
        _check_code(settings.operands)
    else:
        from estimator_harness.commands.environment_checks import check_environment

        check_environment(settings)


def _check_code(paths: tuple[str, ...]) -> None:
    from estimator_harness.tf1.checking.check import check
    from estimator_harness.tf1.checking.report import report

    enable_estimator(tf1=True)
    results = check(paths)
    encoding = sys.stdout.encoding or "utf-8"
    print(report(results).encode(encoding, "backslashreplace").decode(encoding))  # A file's name may be any bytes.
    if results.findings:
        raise Reported(Outcome(UsageError.exit_status))


COMMAND = Command(
    summary="Show versions, devices and kernels, or what will not work in the TF1 code at PATH.",
    flags=(),
    run=_run,
    operands="[PATH...]",
)
