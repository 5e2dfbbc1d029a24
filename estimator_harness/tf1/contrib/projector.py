"""`tf.contrib.tensorboard.plugins.projector`, whose function took a writer where today's takes a folder."""

from typing import Any

from tensorboard.plugins import projector


def visualize_embeddings(summary_writer: Any, config: Any) -> None:
    projector.visualize_embeddings(summary_writer.get_logdir(), config)
