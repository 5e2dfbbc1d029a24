"""`tf_slim`'s GDN, with the gradient that it asks for but does not register."""

import tensorflow.compat.v1 as tf
from tf_slim.layers.layers import GDN, gdn

__all__ = ["GDN", "gdn"]

tf.RegisterGradient("GDNLowerBound")(GDN._lower_bound_grad)
