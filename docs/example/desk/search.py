import re

from .models import Article


def articles(query):
    """The two articles that share most words with the query. The manager adds the organisation."""
    wanted = _words(query)
    scored = [(len(wanted & _words(f"{each.title} {each.body}")), each) for each in Article.objects.all()]
    return [article for score, article in sorted(scored, key=lambda pair: -pair[0])[:2] if score]


def _words(text):
    return set(re.findall(r"\w{4,}", text.casefold()))
