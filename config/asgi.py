import os

from sessions_app.asgi import get_asgi_application
from sessions_app.server.static_files import StaticFiles

os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{__package__}.settings")

application = StaticFiles(get_asgi_application(secret_paths=["/accounts/link/"], limit_all_bodies=True))
