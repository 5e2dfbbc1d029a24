"""Journals a script's Estimator calls, so that a relaunch passes over the finished ones and continues the cut one.

A pass is one execution of the script from its first line to a successful end, over however many launches it takes.
"""
