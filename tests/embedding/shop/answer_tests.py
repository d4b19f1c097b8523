"""A host project's own test, for `manage.py test`."""

from django.contrib.auth import get_user_model
from django.test import TestCase, override_settings

from sessions_app import api
from sessions_app.testing import Call, fake_model, run_sessions


@override_settings(UNBROKEN={"TOOLS": [f"{__package__}.tools"]})
class AnswerTests(TestCase):
    def test_the_model_counts_customers(self):
        user = get_user_model().objects.create(email="customer@example.com")
        with fake_model(Call("count_customers"), "Just one.") as model:
            session = api.start("How many customers?", user=user)
            run_sessions()

        call, text = session.snapshot()["parts"]
        self.assertEqual((call["output"], text["text"]), ("1", "Just one."))
        self.assertEqual(model.prompts[0], "How many customers?")
