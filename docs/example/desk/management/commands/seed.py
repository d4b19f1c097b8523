from itertools import cycle, islice

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Permission, User
from django.core.management import BaseCommand, call_command
from django.db import transaction
from django.utils.crypto import salted_hmac
from rest_framework.authtoken.models import Token

from desk.models import Article, Organisation, Ticket
from desk.tenants import tenant

ORGANISATIONS = {"acme": ("Acme Outdoor", 14), "globex": ("Globex Audio", 30)}  # with their days' grace
ROLES = ["agent", "colleague", "manager"]
TICKETS = [
    ("Parcel has not arrived", "Tracking has not moved for a week, and I need the parcel today.", 240),
    ("Charged twice for one order", "My card statement shows the same payment twice.", 180),
    ("Cannot reset my password", "The link in the email says that it has expired.", 35),
    ("Item arrived broken", "The box was fine, but the item inside is cracked.", 320),
    ("Invoice has the wrong address", "Please send an invoice with our office's address.", 95),
]
ARTICLES = {
    "Late parcels": (
        "{name} counts a parcel as lost if it has not arrived {days} days after dispatch. Until then, ask"
        " the carrier for a trace and tell the customer when to expect news. After that, offer a"
        " replacement or a full refund, whichever the customer prefers."
    ),
    "Double charges": "If an order was charged twice, {name} refunds the second payment at once.",
    "Passwords": "A {name} link to reset a password works for one hour. Send a new one from the account.",
    "Damaged goods": "{name} replaces a broken item within {days} days. Ask for a photo first.",
    "Invoices": "{name} can reissue an invoice with another address for {days} days.",
}


class Command(BaseCommand):
    help = "Migrate, fill an empty database, and say how to sign in."

    def add_arguments(self, parser):
        parser.add_argument("--tickets", type=int, default=500, help="For each organisation.")

    def handle(self, tickets, **options):
        call_command("migrate", verbosity=0)
        password = salted_hmac("password", "", algorithm="sha256").hexdigest()[:12]  # of this installation
        with transaction.atomic():
            if not Organisation.objects.exists():
                fill(make_password(password), tickets)
        self.stdout.write(f"Sign in with the password {password} as one of these.\n\n")
        for token in Token.objects.select_related("user").order_by("user"):
            self.stdout.write(f"  {token.user.username:<18}Authorization: Token {token.key}")
        self.stdout.write(f"  {'operator':<18}for /admin/\n\n")


def fill(password_hash, tickets):
    User.objects.create(username="operator", password=password_hash, is_staff=True, is_superuser=True)
    for slug, (name, days) in ORGANISATIONS.items():
        organisation = Organisation.objects.create(slug=slug, name=name)
        for role in ROLES:
            user = organisation.members.create(username=f"{slug}-{role}", password=password_hash)
            Token.objects.create(user=user)
            if role == "manager":
                user.user_permissions.add(Permission.objects.get(codename="approve_refund"))
        with tenant(organisation):
            Article.objects.bulk_create(
                Article(organisation=organisation, title=title, body=body.format(name=name, days=days))
                for title, body in ARTICLES.items()
            )
            Ticket.objects.bulk_create(
                Ticket(organisation=organisation, summary=summary, body=body, paid=paid)
                for summary, body, paid in islice(cycle(TICKETS), tickets)
            )
