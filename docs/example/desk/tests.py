"""Run with `manage.py test desk`. They need no server and no model."""

from io import StringIO
from unittest import mock

from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import TestCase

from sessions_app import api
from sessions_app.testing import Call, fake_model, run_sessions

from .management.commands.seed import fill
from .models import Classification, Organisation, Refund, Ticket
from .tenants import tenant

BILLING = '{"category": "billing", "urgent": false}'


@mock.patch("desk.payments.SECONDS_TO_CONFIRM", 0)
class HelpdeskTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        fill(password_hash="", tickets=1)
        with tenant(Organisation.objects.get(slug="acme")):
            cls.ticket = Ticket.objects.get()

    def ask(self, prompt, user="acme-agent"):
        self.client.force_login(User.objects.get(username=user))
        message = {"prompt": prompt, "data": {"ticket": self.ticket.pk}}
        reply = self.client.post("/ai/sessions", message, content_type="application/json")
        run_sessions()
        return reply

    def test_it_finds_only_its_own_organisations_articles_with_its_own_key(self):
        Organisation.objects.filter(slug="acme").update(api_key="key-of-acme")
        with fake_model(Call("search_articles", {"query": "lost parcel"}), "Ask for a trace.") as model:
            session = self.ask("What now?").json()["id"]
        found = self.client.get(f"/ai/sessions/{session}").json()["sources"]
        self.assertIn("Acme", str(found))
        self.assertNotIn("Globex", str(found))
        self.assertContains(self.client.get(found[0]["url"]), "Late parcels")
        self.assertIn(self.ticket.summary, model.instructions[0])
        self.assertEqual(model.models[0].api_key, "key-of-acme")

    def test_the_order_is_a_card_with_its_refunds(self):
        with fake_model(Call("refund", {"amount": 40}), Call("show_order"), "There."):
            address = f"/ai/sessions/{self.ask('Refund 40, and show the order.').json()['id']}"
        [card] = self.client.get(address).json()["data"]
        html = self.client.get(f"{address}/cards/{card['dataId']}").json()["html"]
        self.assertIn("refunded in part", html)
        self.assertIn("200.00", html)

    def test_another_organisations_ticket_is_not_found(self):
        self.assertEqual(self.ask("What now?", "globex-agent").status_code, 404)

    def test_only_a_refund_above_100_waits_for_a_manager(self):
        with fake_model(Call("refund", {"amount": 100}), Call("refund", {"amount": 100.01}), "Done."):
            self.ask("Refund it in two parts.")
            self.assertEqual([str(each) for each in Refund.objects.all()], ["100.00"])
            [waiting] = api.approvals(User.objects.get(username="acme-manager"), scope="acme")
            waiting.decide(approved=True)
            run_sessions()
        self.assertEqual([str(each) for each in Refund.objects.order_by("pk")], ["100.00", "100.01"])

    def test_a_spent_budget_refuses_the_next_message(self):
        Organisation.objects.filter(slug="acme").update(monthly_tokens=1)
        with fake_model("Hello."):
            self.assertEqual([self.ask("Hello").status_code for _ in range(2)], [201, 402])

    def test_a_ticket_is_classified_once_and_again_only_after_a_failure(self):
        with fake_model("Hard to say.", "Sorry.", "No idea.", BILLING):
            for _ in range(3):
                call_command("classify", "acme", stdout=StringIO())
                call_command("classify", "acme", stdout=StringIO())
                run_sessions()
        self.assertEqual([str(each) for each in Classification.objects.order_by("pk")], ["failed", "billing"])
