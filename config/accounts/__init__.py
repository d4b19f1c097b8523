"""Signing in to the bundled project."""
