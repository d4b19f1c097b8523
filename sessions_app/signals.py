from django.dispatch import Signal

# Sent with `snapshot` and `user_id`, after the commit, by the worker that ended a session.
session_ended = Signal()
