"""Finding out what a file is, and making it fit to keep. No Django. Start at `examining.py`."""
