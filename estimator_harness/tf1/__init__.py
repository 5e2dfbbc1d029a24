"""Everything that keeps TensorFlow 1 code running. No other package touches TensorFlow's private modules."""
