"""The changes to real classes and functions that old code needs, where supplying a name is not enough."""
