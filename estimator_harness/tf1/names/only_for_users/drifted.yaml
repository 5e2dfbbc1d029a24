# Functions of NumPy that took a list of tensors.
numpy:
  ours.removed.numpy_in_graphs: prod sum
# `pickle` imports the module of a Keras class by today's name, as if the script did.
keras.src:
  keras2.src: "*"
