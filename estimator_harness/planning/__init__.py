"""From settings and a run folder to what this launch will do. Nothing here imports TensorFlow."""
