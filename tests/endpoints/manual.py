from tests.support.manual import examples, text_of

PAGE = text_of("protocol.md")


def example(language, server=None):
    """The page's code in this language, aimed at a test's own server."""
    [code] = examples("protocol.md", language)
    return code.replace("http://127.0.0.1:8000", server.url) if server else code
