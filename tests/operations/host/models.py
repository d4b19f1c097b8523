import uuid

from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models


class Member(AbstractBaseUser, PermissionsMixin):
    key = models.UUIDField(primary_key=True, default=uuid.uuid4)
    number = models.IntegerField(unique=True)
    is_staff = True

    USERNAME_FIELD = "number"

    def __str__(self):
        return f"Member {self.number}"


class Customer(Member):
    class Meta:
        proxy = True
