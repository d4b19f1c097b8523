"""The HTTP endpoints and pages."""
