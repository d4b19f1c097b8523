from django import template
from django.utils.html import format_html

register = template.Library()


@register.simple_tag
def unbroken_icon(name: str) -> str:
    return format_html('<svg class="ub-icon" aria-hidden="true"><use href="#ub-{}"/></svg>', name)
