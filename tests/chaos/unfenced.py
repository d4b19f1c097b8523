"""`manage.py` with fencing turned off, to show that the checker can fail.

A worker that has lost its sessions goes on with them, and neither the lease nor an event's
primary key refuses its writes.
"""

import django
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    django.setup()
    from sessions_app.runtime.attempts import Attempts
    from sessions_app.store import commit, leases

    leases.fence = lambda *args, **options: None
    commit._INSERT_EVENTS += " WHERE true ON CONFLICT DO NOTHING"
    commit._INSERT_RECORDS += " WHERE true ON CONFLICT DO NOTHING"
    Attempts._refused = lambda self, log: None
    execute_from_command_line()
