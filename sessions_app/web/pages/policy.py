"""The Content-Security-Policy of Unbroken's own pages: no inline script or style, and no other host."""

from urllib.parse import urlsplit

from django.templatetags.static import static


def content_security_policy() -> str:
    # A host project may serve its static files from another host.
    assets = f"'self' {urlsplit(static('sessions_app/theme.css')).netloc}".strip()
    return (
        f"default-src 'none'; script-src {assets}; style-src {assets}; font-src {assets};"
        f" img-src {assets} data:; connect-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    )
