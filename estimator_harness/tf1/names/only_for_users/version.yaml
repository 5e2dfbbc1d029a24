# Code that branches on the version must take its 1.x branch, as that is the API which it gets.
tensorflow: &version
  ours.removed.version: VERSION __version__=VERSION
tensorflow.compat.v1: *version
tensorflow.compat.v1.version: &module
  ours.removed.version: VERSION
tensorflow.version: *module
tensorflow.python.framework.versions: *version
