"""A new project with nothing but what docs/embedding.md says."""

from playwright.sync_api import expect

from .installs import Project
from .manual import follow_the_guide

USER = {"USERNAME": "ada", "EMAIL": "ada@example.com", "PASSWORD": "secret"}


def test_each_step_works_as_written(installed, tmp_path, browser_for):
    project = Project(installed, tmp_path)
    project.env |= {f"DJANGO_SUPERUSER_{name}": value for name, value in USER.items()}
    project.run("django-admin", "startproject", "config", ".")

    def run(*command):
        project.run(*command, *["--noinput"] * ("createsuperuser" in command))

    serve = follow_the_guide(tmp_path, run)
    project.run("python", "manage.py", "check", "--fail-level", "WARNING")
    with project.serving(*serve, prefix="/ai") as server:
        page = browser_for(server, None).new_page()
        for path in ("/ai/", "/ask/"):
            assert page.goto(path).ok
            assert "/accounts/login/" in page.url
        page.get_by_label("Username").fill(USER["USERNAME"])
        page.get_by_label("Password").fill(USER["PASSWORD"])
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Ask").click()
        expect(page.get_by_role("alert")).to_have_text("prompt is required")
        page.get_by_label("Your question").fill("hello")
        page.get_by_role("button", name="Ask").click()
        page.locator("[data-phase=completed]").wait_for()
        for path in ("/help/", "/ai/"):
            page.goto(path)
            page.locator("textarea[name=prompt]").wait_for()
        assert "Ask the shop" in page.title()
        assert "Traceback" not in server.output
