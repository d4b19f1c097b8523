"""The helpdesk's AI features: an assistant for each ticket, and a classifier."""

from decimal import Decimal
from typing import Annotated, Literal

from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from sessions_app import api

from . import payments, search
from .models import Organisation, Ticket
from .tenants import current_organisation, tenant


@api.tool(idempotent=True)
def search_articles(query: str) -> api.ToolOutput:
    """Search the organisation's help articles."""
    found = [api.Source(each.title, each.get_absolute_url(), each.body) for each in search.articles(query)]
    return api.ToolOutput(f"Articles found: {len(found)}.", sources=found)


@api.tool(idempotent=True)
def show_order(context: api.ToolContext) -> api.ToolOutput:
    """Show this ticket's order, with what was paid and refunded."""
    ticket = context.subject
    refunds = [each.amount for each in ticket.refunds.order_by("pk")]
    order = {"number": ticket.pk, "paid": ticket.paid, "refunds": refunds, "left": ticket.paid - sum(refunds)}
    text = "Order {number}: {paid} was paid, and {left} is left to refund.".format(**order)
    return api.ToolOutput(text, card=api.Card("desk/order.html", order))


@api.tool(approval=lambda context, amount: amount > 100, approver="desk.approve_refund", idempotent=True)
def refund(context: api.ToolContext, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> str:
    """Pay an amount back to this ticket's customer."""
    # After a crash the call runs again with the same id, so the money moves once.
    payments.refund(context.subject, amount, key=context.call_id)
    return f"Refunded {amount:.2f}."


def require_budget(organisation):
    if organisation.tokens_this_month() >= organisation.monthly_tokens:
        raise api.Refusal(402, "budget_spent", f"{organisation} has spent this month's AI budget.")


class OrganisationAssistant(api.Assistant):
    def activate(self, run):
        return tenant(Organisation.objects.get(slug=run.scope))

    def get_model(self, run):
        model = super().get_model(run)
        return model.replace(api_key=current_organisation().api_key or model.api_key)


class Helpdesk(OrganisationAssistant):
    label = "Ticket assistant"
    greeting = "How can I help with this ticket?"
    sample_prompts = ["What do our articles say?", "Show the order", "Refund 40", "Refund 150"]
    tools = [search_articles, show_order, refund]

    def get_subject(self, request, data):
        return get_object_or_404(Ticket, pk=data["ticket"])

    def get_context(self, request, data):
        require_budget(request.organisation)
        return {}

    def get_instructions(self, run):
        return (
            f"You help the support staff of {current_organisation()}. Search the articles before you advise."
            f"\nTicket: {run.subject.summary}\nPaid: {run.subject.paid}\nMessage: {run.subject.body}"
        )

    def can(self, user, action, conversation):
        return action == "read" or super().can(user, action, conversation)


class Verdict(BaseModel):
    category: Literal["billing", "delivery", "account", "fault"]
    urgent: bool


class Triage(OrganisationAssistant):
    public = False
    instructions = "Classify this support ticket."
    output = Verdict

    def get_model(self, run):
        require_budget(current_organisation())  # when its turn comes, which may be long after it was queued
        return super().get_model(run)

    def finished(self, run, snapshot):
        run.subject.classifications.create(**snapshot["output"] or {})
