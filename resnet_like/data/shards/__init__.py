"""Reads and writes data sets that are stored as TFRecord shards."""
