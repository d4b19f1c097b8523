from django.urls import path

from .. import feed
from . import export, views

urlpatterns = [
    path("", views.chat, name="chat"),
    path("c/<conversation_id>", views.chat, name="chat_conversation"),
    path("c/<conversation_id>/turns", views.thread, name="chat_thread"),
    path("c/<conversation_id>/export.<kind>", export.export, name="export"),
    path("chat/list", views.conversation_list, name="chat_list"),
    path("chat/details/<session_id>", views.details, name="chat_details"),
    path("chat/approvers/<session_id>", views.approvers, name="chat_approvers"),
    path("chat/approvals", views.approvals, name="chat_approvals"),
    path("chat/caller", views.confirm_caller, name="chat_caller"),
    path("chat/feed", feed.feed_view, name="feed"),
]
