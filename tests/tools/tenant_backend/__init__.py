"""A database backend that chooses the tenant's database as it connects, and settings that use it."""
