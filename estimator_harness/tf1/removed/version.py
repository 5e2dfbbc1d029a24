"""The version of TensorFlow whose API the user's code gets."""

VERSION = "1.15.5"
