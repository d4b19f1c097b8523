from functools import wraps

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.shortcuts import get_object_or_404, render

from .auth import organisation_of
from .models import Article, Ticket


def for_members(view):
    @login_required
    @wraps(view)
    def checked(request, **arguments):
        organisation_of(request)
        return view(request, **arguments)

    return checked


@for_members
def tickets(request):
    listed = Ticket.objects.order_by("pk").prefetch_related("classifications")
    page = Paginator(listed, 12).get_page(request.GET.get("page"))
    classified = Ticket.objects.filter(classifications__category__gt="").count()
    return render(request, "desk/tickets.html", {"page": page, "classified": classified})


@for_members
def ticket(request, pk):
    return render(request, "desk/ticket.html", {"ticket": get_object_or_404(Ticket, pk=pk)})


@for_members
def article(request, pk):
    return render(request, "desk/article.html", {"article": get_object_or_404(Article, pk=pk)})


@for_members
def approvals(request):
    return render(request, "desk/approvals.html")
