from django.core.management import BaseCommand, CommandError
from django.db.models import Count

from desk.models import Organisation, Ticket
from desk.tenants import tenant
from sessions_app import api


class Command(BaseCommand):
    help = "Queue an organisation's unclassified tickets. The server classifies them, now or when it starts."

    def add_arguments(self, parser):
        parser.add_argument("organisation", help="Such as acme.")

    def handle(self, organisation, **options):
        if not (found := Organisation.objects.filter(slug=organisation).first()):
            raise CommandError(f"There is no organisation {organisation!r}.")
        with tenant(found):
            unclassified = Ticket.objects.exclude(classifications__category__gt="")
            tickets = list(unclassified.annotate(failures=Count("classifications")))
        for ticket in tickets:
            api.start(
                f"{ticket.summary}\n\n{ticket.body}",
                user=None,
                assistant="triage",
                subject=ticket,
                scope=found.slug,
                background=True,
                # A second run finds the first one's session, unless that has failed.
                idempotency_key=f"classify {ticket.pk} {ticket.failures}",
            )
        self.stdout.write(f"Tickets in the queue: {len(tickets)}.")
