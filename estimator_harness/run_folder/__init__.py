"""The files in `model_dir`. Reading them never imports TensorFlow."""
