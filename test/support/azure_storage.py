"""Microsoft's storage clients, pointed at the emulator's OneLake."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from azure.core.credentials import AccessToken

from emulator import tokens
from emulator.fabric import Fabric
from support.rest_client import loopback_session

Client = TypeVar("Client")


class _Credential:
    def __init__(self, token: str) -> None:
        self._token = token

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        return AccessToken(self._token, int(time.time()) + 3600)


def storage_client(
    kind: Callable[..., Client],
    fabric: Fabric,
    url: str,
    workspace: str,
    token: str | None = None,
    **options: Any,
) -> Client:
    """A ContainerClient or a FileSystemClient that never retries."""
    return kind(
        url,
        workspace,
        _Credential(token or fabric.tenant.issue(tokens.STORAGE)),
        session=loopback_session(fabric),
        connection_verify=str(fabric.certificates.ca_file),
        retry_total=0,
        **options,
    )
