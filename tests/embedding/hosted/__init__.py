"""A host project's code, for the bundled project to run."""
