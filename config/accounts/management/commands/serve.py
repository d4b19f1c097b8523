from urllib.parse import urljoin

from django.apps import apps

from sessions_app.management.commands import serve

from ... import first_admin, links


class Command(serve.Command):
    help = "Migrate the database, create the first admin if missing, and serve the site with Daphne."
    needed_apps = [app.label for app in apps.get_app_configs()]

    def announce(self, url: str) -> None:
        super().announce(url)
        created = first_admin.create_if_missing()
        admin = created or first_admin.existing()
        if not admin or not admin.is_active or admin.has_usable_password():
            return
        # Output that is not a terminal is a log, which others may read.
        if created or self.stdout.isatty():
            link = urljoin(url, links.issue(admin))
            self.stdout.write(f"Sign in as {admin} (one use, ten minutes): {link}")
        else:
            self.stdout.write(
                f"{admin} has no password yet. For a link, run the command: sign_in_link {admin}"
            )
        self.stdout.flush()
