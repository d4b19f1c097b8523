"""The protocols of other front ends, each a thin encoder over a log."""
