"""Finds, checks, reads and preprocesses labelled images.

`layout` locates the splits, `folders` and `shards` read the two storage formats, `pixels` turns a file into the
network's input, and `sources` hands the result to the harness.
"""
