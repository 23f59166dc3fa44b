"""The permissions of an API key."""

from typing import Literal

from pydantic import Field

from podoba_core.contracts.base import Message

# Each scope includes those before it.
Scope = Literal["read", "write", "admin"]


class Access(Message):
    """The permissions of the request's API key."""

    scope: Scope | None = Field(description="Null if the key is missing or invalid.")
    collections: list[str] = Field(description="The key's collections; empty means all.")
