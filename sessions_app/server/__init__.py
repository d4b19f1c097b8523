"""All that knows Daphne or Twisted."""
