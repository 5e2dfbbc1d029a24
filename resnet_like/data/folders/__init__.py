"""Reads data sets that are stored as image files, with one folder for each class."""
