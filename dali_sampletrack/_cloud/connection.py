"""A bucket's clients, made anew as its credentials and its region change."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, NamedTuple

from .faults import NoCredentials, Refusal
from .plain import PlainClient
from .services import SERVICES, Service
from .wire import Permit

_LONGEST_SILENCE_SECONDS = 30
# Keys that are about to expire are renewed whenever they are asked for.
_RENEWAL_SECONDS = 10
# Getting credentials blocks. It is one thread, since making a store alters the environment.
_WORKER = ThreadPoolExecutor(1)


class Clients(NamedTuple):
    #: obstore's stores.
    reading: Any
    listing: Any
    #: None if only obstore has the credentials.
    plain: PlainClient | None
    permit: Permit | None


class Connection:
    def __init__(self, scheme: str, name: str, time_limit: float) -> None:
        self._scheme, self._name, self._limit = scheme, name, time_limit
        self._service: Service | None = None
        self._credentials: object = None
        self._clients: Clients | None = None
        self._renewal: asyncio.Future[None] | None = None
        self._renewed_at = self._made_at = 0.0
        self._is_rejected = False
        self._region_lock = asyncio.Lock()

    @property
    def description(self) -> str:
        return f", at {self._service.server}" if self._service else ""

    async def clients(self) -> Clients:
        is_needed = self._is_rejected or not self._clients
        if is_needed or time.monotonic() > self._renewed_at + _RENEWAL_SECONDS:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.wrap_future(_WORKER.submit(self._renew))
            try:
                await self._wait_for(self._renewal)
            except NoCredentials:
                if is_needed:  # Otherwise the old ones may still be good.
                    raise
                self._renewed_at = time.monotonic()
        assert self._clients is not None
        return self._clients

    def reject(self, asked_at: float) -> None:
        """The credentials or a certificate were refused. The user may put that right, and retry."""
        self._is_rejected |= asked_at >= self._made_at

    async def has_moved(self, clients: Clients | None) -> bool:
        """Whether a request that `clients` sent to the wrong region is worth sending again."""
        async with self._region_lock:
            if clients is not self._clients:
                return True  # Another request has found the region since.
            return await asyncio.wrap_future(_WORKER.submit(self._find_region))

    async def _wait_for(self, renewal: asyncio.Future[None]) -> None:
        done, _ = await asyncio.wait([renewal], timeout=self._limit)
        if not done:
            raise NoCredentials(f"getting the credentials took more than {self._limit:g} s")
        renewal.result()

    def _find_region(self) -> bool:
        if self._service is None or not self._service.find_region():
            return False
        self._make_clients(self._service)
        return True

    def _renew(self) -> None:
        try:
            service = self._service
            if service is None or self._is_rejected:
                service = SERVICES[self._scheme](self._name)
            credentials = service.credentials()
            if service is not self._service or credentials != self._credentials:
                self._make_clients(service)
                self._service, self._credentials = service, credentials
                self._made_at, self._is_rejected = time.monotonic(), False
            self._renewed_at = time.monotonic()
        except ImportError as error:
            raise Refusal(
                f'reading from the cloud needs {error.name}; run `pip install ".[cloud]"` in '
                "dali-sampletrack's checkout"
            ) from None
        except Refusal:
            raise
        except Exception as error:  # Its text may quote a file of credentials, or their program.
            raise NoCredentials(
                f"the credentials or the endpoint cannot be used ({type(error).__name__}); "
                f"{SERVICES[self._scheme].advice}"
            ) from None

    def _make_clients(self, service: Service) -> None:
        # A slow link is no fault, so it is silence that is limited, and not the whole request.
        silence = timedelta(seconds=min(self._limit, _LONGEST_SILENCE_SECONDS))
        client = {"allow_http": True, "timeout": timedelta(days=1), "read_timeout": silence}
        client |= service.trust()
        # Only obstore can try one page of its own listing again.
        reading, listing = (
            service.store(client, {"max_retries": retries, "retry_timeout": silence})
            for retries in (0, 5)
        )
        permit = service.permit(silence.total_seconds() / 3)
        self._clients = Clients(reading, listing, service.plain(client), permit)
