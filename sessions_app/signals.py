from django.dispatch import Signal

# Sent with `snapshot` by the worker that committed a session's terminal event.
session_ended = Signal()
