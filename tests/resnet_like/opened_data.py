"""Opens a classifier's data in this process, as a launch would."""

import json

from estimator_harness import Data
from estimator_harness.commands.registry import find_workload
from estimator_harness.options.settings import CHECKPOINT


def data_of(name, data_dir, *flags, record=None, warm=None):
    """Returns the `Data` that the workload `name` opens.

    `record` is the `Data`, or the `Data.details`, of the launch that made the checkpoint. `warm` holds the flags that
    are inherited from a warm start.
    """
    workload = find_workload(name)
    own = ["--cfg=b0", "--train_batch_size=1"] if name == "efficientnet" else []
    settings = workload.with_implied(workload.flag_set().parse([f"--data_dir={data_dir}", *own, *flags]))
    if isinstance(record, Data):
        settings = settings.with_values({"num_classes": record.facts["num_classes"]}, CHECKPOINT)
        record = json.loads(json.dumps(record.details))
    return workload.data(settings.with_values(warm or {}, CHECKPOINT).with_trained_on(record))


def images_of(data, split="validation"):
    return getattr(data, split).read.args[0]


def labels_of(data, split="validation"):
    return images_of(data, split).labels.tolist()
