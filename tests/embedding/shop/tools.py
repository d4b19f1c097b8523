from django.contrib.auth import get_user_model

from sessions_app.tools import tool


@tool(idempotent=True)
def count_customers() -> int:
    """How many customers the shop has."""
    return get_user_model().objects.count()
