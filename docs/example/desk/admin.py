from django.contrib import admin

from .models import Organisation

admin.site.register(Organisation, list_display=["name", "tokens_this_month", "monthly_tokens"])
