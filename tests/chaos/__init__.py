"""Answers under random faults, judged by what clients saw and what tools recorded: `make chaos`."""
