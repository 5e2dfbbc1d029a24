"""`python -m estimator_harness.cli.flag_reference` prints `docs/reference/flags.md`."""

from estimator_harness.commands.flag_reference import flag_reference

if __name__ == "__main__":
    print(flag_reference())
