import re

from tests.support.site import ROOT

PAGE = (ROOT / "docs/protocol.md").read_text()


def example(language, server=None):
    """The page's code in this language, aimed at a test's own server."""
    [code] = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return code.replace("http://127.0.0.1:8000", server.url) if server else code
