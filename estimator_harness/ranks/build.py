"""`python -m estimator_harness.ranks.build horovod==VERSION` builds a Horovod wheel and prints its path."""

import sys

from estimator_harness.base import console
from estimator_harness.base.errors import HarnessError
from estimator_harness.commands.installing.horovod_build import wheel_for

if __name__ == "__main__":
    try:
        print(wheel_for(sys.argv[1]))
    except HarnessError as error:
        console.say(f"Error: {error}")
        sys.exit(error.exit_status)
