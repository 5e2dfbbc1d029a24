"""Turns the bytes of an image file into a network's input: decoding, scaling to 8 bits, cropping and resizing."""
