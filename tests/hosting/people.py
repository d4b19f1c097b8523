"""The users of a running host."""

from tests.support.callers import new_user


def join(server, name, group):
    server.site.sql(
        "INSERT INTO auth_user_groups (user_id, group_id) SELECT u.id, g.id FROM auth_user u, auth_group g"
        f" WHERE u.username = '{name}' AND g.name = '{group}'"
    )


def leave(server, name, group):
    server.site.sql(
        f"DELETE FROM auth_user_groups WHERE user_id IN (SELECT id FROM auth_user WHERE username = '{name}')"
        f" AND group_id IN (SELECT id FROM auth_group WHERE name = '{group}')"
    )


def member(server, *groups):
    """The name of a new user of the organisation."""
    name = new_user(server.site)
    for group in ("acme", *groups):
        join(server, name, group)
    return name
