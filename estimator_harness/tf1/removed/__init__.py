"""Our implementations of what Python, NumPy, Keras and TensorFlow have removed or changed since 2020."""
