"""ASGI middleware that checks every request before an app sees it."""

import hmac
import json
import re
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, quote

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = dict[bytes, bytes]

_THIS_COMPUTER = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_COOKIE = b"runout_token"


@dataclass(frozen=True, repr=False)
class RequestGuard:
    """Checks a request's token or host name, its origin and its size."""

    app: Callable[[Message, Receive, Send], Awaitable[None]]
    token: str | None
    most_body_bytes: int
    public: tuple[str, ...] = ()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = dict(scope["headers"])
        if self.token and scope["method"] == "GET" and self._is_token(_in_address(scope)):
            await self._sign_in(scope, send)
        elif refusal := self._refusal(scope, headers):
            await _refuse(send, *refusal)
        elif b"transfer-encoding" in headers:
            await self._with_counted_body(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _refusal(self, scope: Message, headers: Headers) -> tuple[int, str] | None:
        host = headers.get(b"host", b"")
        if self.token is None:
            # A web page can point a name of its own at 127.0.0.1 (DNS rebinding).
            if not _THIS_COMPUTER.fullmatch(host):
                return 403, (
                    "Without a token this server answers only to 127.0.0.1 and localhost. "
                    "To reach it by another name, start it with RUNOUT_TOKEN set."
                )
        elif scope["path"] not in self.public and not any(map(self._is_token, _offered(headers))):
            return 401, (
                "Send the header 'Authorization: Bearer TOKEN', or in a browser add "
                "?token=TOKEN to the address once."
            )
        origin = headers.get(b"origin")
        if origin and origin.partition(b"://")[2] != host and scope["method"] != "GET":
            return 403, "Requests from the pages of other sites are refused."
        if int(headers.get(b"content-length", 0)) > self.most_body_bytes:
            return 413, self._too_large
        return None

    @property
    def _too_large(self) -> str:
        return f"The request is over the limit of {self.most_body_bytes / 1e6:,g} MB."

    def _is_token(self, offered: bytes) -> bool:
        return hmac.compare_digest(offered, str(self.token).encode())

    async def _sign_in(self, scope: Message, send: Send) -> None:
        """Move the token from the address, which browsers keep and show, into a cookie."""
        cookie = b"%s=%s; Path=/; HttpOnly; SameSite=Lax" % (_COOKIE, str(self.token).encode())
        here = "/" + quote(scope["path"].lstrip("/"))
        await _answer(send, 303, b"", {b"location": here.encode(), b"set-cookie": cookie})

    async def _with_counted_body(self, scope: Message, receive: Receive, send: Send) -> None:
        """Cut off a body of unstated length at the limit. The app sees a disconnect."""
        size, answered = 0, False

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return {"type": "http.disconnect"} if size > self.most_body_bytes else message

        async def unless_too_large(message: Message) -> None:
            nonlocal answered
            if size <= self.most_body_bytes:
                answered = True
                await send(message)

        try:
            await self.app(scope, counted, unless_too_large)
        except Exception:
            if size <= self.most_body_bytes:
                raise
        if size > self.most_body_bytes and not answered:
            await _refuse(send, 413, self._too_large)


def _in_address(scope: Message) -> bytes:
    # Base64 tokens hold '+', which is no space here.
    query = scope["query_string"].decode("latin-1").replace("+", "%2B")
    return parse_qs(query).get("token", [""])[0].encode()


def _offered(headers: Headers) -> list[bytes]:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    cookies = (part.strip().partition(b"=") for part in headers.get(b"cookie", b"").split(b";"))
    offered = [value for name, _, value in cookies if name == _COOKIE]
    return [credentials.strip(), *offered] if scheme.lower() == b"bearer" else offered


async def _refuse(send: Send, status: int, message: str) -> None:
    headers = {b"content-type": b"application/json"}
    if status == 401:
        headers[b"www-authenticate"] = b"Bearer"
    await _answer(send, status, json.dumps({"detail": message}).encode(), headers)


async def _answer(send: Send, status: int, body: bytes, headers: Headers) -> None:
    lines = [*headers.items(), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": lines})
    await send({"type": "http.response.body", "body": body})
