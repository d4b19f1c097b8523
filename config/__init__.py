"""The bundled project. Installed, it is `sessions_app.config`, so it names itself by `__package__`."""
