"""What a launch ran on, for its line in the history. Nothing here imports TensorFlow."""
