"""`resnet`, killed with SIGKILL after step KILL_AFTER, once the checkpoint of step KILL_WHEN_SAVED is on the disk."""

import dataclasses
import itertools
import os
import signal
import time
from pathlib import Path

import tensorflow as tf

from resnet_like.resnet import workload


class Killer(tf.compat.v1.train.SessionRunHook):
    def __init__(self, model_dir):
        self.awaited = Path(model_dir) / f"model.ckpt-{os.environ['KILL_WHEN_SAVED']}.index"

    def after_create_session(self, session, coord):
        self.steps = itertools.count(session.run(tf.compat.v1.train.get_global_step(session.graph)) + 1)

    def after_run(self, run_context, run_values):
        if next(self.steps) == int(os.environ["KILL_AFTER"]):
            while not self.awaited.exists():
                time.sleep(0.01)
            time.sleep(0.3)  # For the rows that are queued behind it.
            os.kill(os.getpid(), signal.SIGKILL)


def build():
    resnet = workload.build()

    def model_fn(features, labels, mode, params):
        return resnet.model_fn(features, labels, mode, params)._replace(training_hooks=[Killer(params.model_dir)])

    return dataclasses.replace(resnet, model_fn=model_fn)
