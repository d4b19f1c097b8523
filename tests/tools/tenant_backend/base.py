from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, params):
        return super().get_new_connection(params | {"dbname": getattr(self, "tenant", params["dbname"])})
