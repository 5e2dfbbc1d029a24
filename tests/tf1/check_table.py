"""Under `run --tf1`, prints each fault of the table of old names. Arguments, such as `rnn`, select families.

Every listed name must exist at one of its homes. A name of `tf.contrib` must take the arguments that it took in 1.15.5,
with the same defaults, and a case must use it unless TensorFlow itself supplies it.
"""

import json
import re
import sys
from pathlib import Path

from signatures import signature_of

from estimator_harness.tf1.legacy_modules import legacy_modules
from estimator_harness.tf1.table import CONTRIB, NOBODY, table

HERE = Path(__file__).parent
SIGNATURES = json.loads((HERE.parent / "reference" / "tf1" / "signatures.json").read_text())
IN_CASES = {word for file in (HERE / "cases").glob("*.py") for word in re.findall(r"\w+", file.read_text())}
# TensorFlow has changed the arguments of these. They need a TPU, a parameter server or Slurm, so they are not compared.
NOT_FOR_ONE_MACHINE = re.compile(r"tpu\.(python\.|InfeedQueue)|distribute\.ParameterServer|cluster_resolver\.Slurm")
SEEN = legacy_modules(for_users=True)


def is_chosen(name):
    return not sys.argv[1:] or name.removeprefix(CONTRIB + ".").partition(".")[0] in sys.argv[1:]


def accepts_the_same_calls(old, new, is_tensorflows):
    """TensorFlow has added arguments at the end, and some of its classes pass theirs on to a base class."""
    if not is_tensorflows or new is None:
        return new == old
    fixed = [each for each in old if each not in ("*", "**")]
    return new[: len(fixed)] == fixed or new == ["*", "**"]


def faults():
    for module, entry in table(for_users=True).items():
        for name, homes in entry.homes.items():
            if is_chosen(module) and NOBODY not in homes and not SEEN.home_of(module, name):
                yield f"{module}.{name} is at none of {homes}"
    for path, old in SIGNATURES.items():
        module, _, name = f"{CONTRIB}.{path}".rpartition(".")
        home = is_chosen(path) and not NOT_FOR_ONE_MACHINE.match(path) and SEEN.home_of(module, name)
        if not home:
            continue
        is_tensorflows = not home.startswith(("estimator_harness.", "tf_slim."))
        new = signature_of(SEEN.look_up(f"{module}.{name}"))
        if old is not None and not accepts_the_same_calls(old, new, is_tensorflows):
            yield f"{path} took {old}, but {home} takes {new}"
        if not is_tensorflows and name not in IN_CASES and not name.startswith("_"):
            yield f"{path} comes from {home}, and no case compares it with 1.15"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "The table has no fault.")
    sys.exit(bool(found))
