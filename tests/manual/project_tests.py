"""Copied into the tutorial's app, to run the how-to pages' code with `manage.py test`."""

from contextlib import redirect_stdout
from datetime import date
from decimal import Decimal
from io import StringIO

from desk.approving import deny_all
from desk.models import Ticket
from desk.receipts import Receipt, read_receipt
from django.contrib.auth.models import User
from django.core import mail
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.template.loader import render_to_string
from django.test import TestCase

from sessions_app import api
from sessions_app.testing import Call, fake_model, run_sessions


class HowToTests(TestCase):
    def setUp(self):
        self.agent, self.manager = User.objects.create_user("agent"), User.objects.create_superuser("manager")
        self.ticket = Ticket.objects.create(customer="first@example.com", summary="Late parcel", paid=240)

    def ask_history(self, user):
        self.client.force_login(user)
        data = {"customer": self.ticket.customer}
        message = {"prompt": "Find tickets for parcel", "assistant": "history", "data": data}
        return self.client.post("/ai/sessions", message, content_type="application/json")

    def test_answer_from_your_data(self):
        Ticket.objects.create(customer="second@example.com", summary="Another's parcel", paid=1)
        self.assertEqual(self.ask_history(self.agent).status_code, 403)
        with fake_model(Call("find_tickets", {"word": "parcel"}), "It is late [1].") as model:
            reply = self.ask_history(self.manager)
            answer = api.get(reply.json()["id"], user=self.manager).result()
        self.assertEqual([source["title"] for source in answer["sources"]], ["Late parcel"])
        self.assertIn("Tickets: 1.", model.instructions[0])
        page = render_to_string("desk/history.html", {"ticket": self.ticket}, reply.wsgi_request)
        self.assertIn("<textarea", page)

    def test_a_mail_goes_only_once_it_is_approved(self):
        with fake_model(Call("mail_customer", {"text": "We are sorry."}), "Done."):
            api.start("Apologise", user=self.agent, subject=self.ticket)
            run_sessions()
            self.assertEqual(mail.outbox, [])
            api.approvals(self.agent)[0].decide(approved=True)
            run_sessions()
        self.assertEqual(
            [(each.to, each.body) for each in mail.outbox], [([self.ticket.customer], "We are sorry.")]
        )

    def test_deciding_from_code(self):
        with fake_model(Call("refund", {"amount": 150}), "Sorry."), redirect_stdout(StringIO()) as printed:
            session = api.start("Refund 150", user=self.agent, subject=self.ticket)
            run_sessions()
            deny_all(self.manager, "Not today")
            call = session.result()["parts"][0]
        self.assertIn("agent asked for refund", printed.getvalue())
        self.assertEqual(call["status"], "denied")
        self.assertIn("Not today", call["output"])

    def test_classifying_twice_asks_once_and_a_failure_saves_nothing(self):
        with fake_model("Hard to say.", "Sorry.", "No idea.") as model, self.assertNoLogs(level="ERROR"):
            for _ in range(2):
                call_command("classify")
                run_sessions()
        self.assertEqual((len(model.requests), Ticket.objects.get().category), (3, ""))

    def test_reading_a_receipt(self):
        with fake_model('{"day": "2026-05-04", "total": 12.5}') as model:
            receipt = read_receipt(self.agent, SimpleUploadedFile("receipt.txt", b"4 May 2026: 12.50"))
        self.assertEqual(receipt, Receipt(day=date(2026, 5, 4), total=Decimal("12.5")))
        self.assertIn("4 May 2026", model.prompts[0])
