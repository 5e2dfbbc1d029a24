"""The harness's own CPU kernels for training, and the graph optimizer that puts them in the place of TensorFlow's.

TensorFlow calls the optimizer on its private copy of a graph, so the user's graph and all that is saved from it keep
TensorFlow's own operations. The kernels are in `native/`.
"""
