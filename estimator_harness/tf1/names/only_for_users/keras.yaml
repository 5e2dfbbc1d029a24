# A plain `import keras` means the Keras that Estimator works with, and not Keras 3.
keras:
  like: tensorflow.python.keras
keras.backend.tensorflow_backend:
  tf.keras.backend: "*"
