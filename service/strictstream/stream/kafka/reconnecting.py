"""Replaces a Kafka client that has lost the cluster.

A librdkafka client can lose every broker permanently: a stopping broker reports an empty cluster, or the brokers
return on new addresses. Its own `rebootstrap` strategy retries without backoff, so a new client does the bootstrap.
"""

import threading
import time
from collections.abc import Callable
from typing import Concatenate

from strictstream.core.errors import Unavailable

_MIN_LIFETIME_SECONDS = 2  # Bounds the bootstrap rate when calls fail immediately.


class ReconnectingClient[Client]:
    """Holds `client`, or one from `create_client`. Thread-safe if that client is."""

    def __init__(
        self,
        create_client: Callable[[], Client],
        close_client: Callable[[Client], object] = lambda client: None,
        *,
        client: Client | None = None,
        prepare_client: Callable[[Client], object] | None = None,
    ) -> None:
        """`prepare_client` runs before each `call`."""
        self._prepare_client = prepare_client
        self._create_client, self._close_client = create_client, close_client
        self._lock = threading.Lock()
        self.client = create_client() if client is None else client
        self._created_at = time.monotonic()

    def call[**P, T](self, function: Callable[Concatenate[Client, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls `function` with the client. If it raises Unavailable, the caller's retry uses a new client."""
        client = self.client
        if self._prepare_client:
            self._prepare_client(client)
        try:
            return function(client, *args, **kwargs)
        except Unavailable:
            with self._lock:
                if client is self.client and time.monotonic() - self._created_at > _MIN_LIFETIME_SECONDS:
                    self.reconnect()
            raise

    def reconnect(self) -> None:
        """Replaces the client. The previous one closes on a daemon thread, because closing it can block."""
        previous, self.client = self.client, self._create_client()
        self._created_at = time.monotonic()
        threading.Thread(target=self._close_client, args=(previous,), name="close Kafka client", daemon=True).start()

    def close(self) -> None:
        self._close_client(self.client)
