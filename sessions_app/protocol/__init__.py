"""Events, phases and the fold. No Django and no I/O."""
