"""The example helpdesk as its README runs it, and the people who use it."""

import re

from tests.page.chat import Chat
from tests.support.client import Client
from tests.support.site import ROOT, Site

EXAMPLE = ROOT / "docs" / "example"


class Helpdesk(Site):
    def __init__(self, folder, database_url="", tickets=5, **settings):
        env = {"HELPDESK_DATA_DIR": str(folder), "HELPDESK_DATABASE_URL": database_url}
        super().__init__(folder, database_url, env, **settings)
        printed = self.manage("seed", "--tickets", tickets).stdout
        self.password = re.search(r"password (\w+)", printed)[1]
        self.tokens = dict(re.findall(r"(\S+) +Authorization: (Token \w+)", printed))
        self.chats = []

    def manage(self, *args, **options):
        return self.python(EXAMPLE / "manage.py", *args, **options)

    def serve(self, *args):
        server = super().serve(
            command=[EXAMPLE / "manage.py", "serve", "--port", "{port}", *args], wait=False
        )
        server.client(None).base_url = f"{server.url}/ai"  # where it asks for /healthz
        self.server = server
        return server.wait()

    def client(self, user):
        """With the user's Django REST framework token."""
        client = Client(f"{self.server.url}/ai")
        client.headers["Authorization"] = self.tokens[user]
        return client

    def sign_in(self, browser_for, user, path):
        chat = Chat(browser_for(self.server, None).new_page()).go(path)
        chat.page.get_by_label("Username").fill(user)
        chat.page.get_by_label("Password").fill(self.password)
        chat.button("Sign in").click()
        chat.page.wait_for_url(path)
        self.chats.append(chat)
        return chat

    def tickets(self, organisation):
        found = self.sql(
            "SELECT t.id FROM desk_ticket t JOIN desk_organisation o ON o.id = t.organisation_id"
            f" WHERE o.slug = '{organisation}' ORDER BY t.id"
        )
        return [number for (number,) in found]

    def refunds(self, ticket):
        return [
            amount for (amount,) in self.sql(f"SELECT amount FROM desk_refund WHERE ticket_id = {ticket}")
        ]

    def classified(self):
        return self.sql("SELECT ticket_id, category FROM desk_classification ORDER BY ticket_id")
