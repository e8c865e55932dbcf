"""The address, port and token of a server."""

import errno
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, Self

from runout.data.errors import InputError
from runout.data.extras import require
from runout.web._guard import RequestGuard

if TYPE_CHECKING:
    from uvicorn import Server

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "RUNOUT_TOKEN"
_TOKEN_FORM = r"[A-Za-z0-9._~+/=-]{16,}"
_MAKE_A_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())"'
_SECONDS_TO_FINISH = 10


@dataclass(frozen=True)
class Listener:
    """A bound port. Open it before any slow start, so that a refusal comes at once."""

    bound: socket.socket
    token: str | None = field(repr=False)

    @classmethod
    def open(cls, host: str = LOOPBACK, port: int = 0) -> Self:
        """Bind a port, any free one for 0. Other addresses than loopback need a token."""
        token = os.environ.get(TOKEN_VARIABLE) or None
        if token and not re.fullmatch(_TOKEN_FORM, token):
            raise InputError(
                f"{TOKEN_VARIABLE} must have at least 16 letters and digits, and no spaces. "
                f"Make one with: {_MAKE_A_TOKEN}"
            )
        try:
            address = ip_address(LOOPBACK if host == "localhost" else host)
        except ValueError:
            raise InputError(
                f"--host cannot be '{host}'. Give an IP address of this computer, or 0.0.0.0 "
                "for all of them."
            ) from None
        if not address.is_loopback and not token:
            raise InputError(
                f"Other computers can reach {host}, so a token is needed. Set the environment "
                f"variable {TOKEN_VARIABLE} to a secret, such as the output of: {_MAKE_A_TOKEN}"
            )
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        try:
            return cls(socket.create_server((str(address), port), family=family), token)
        except OverflowError:
            raise InputError(f"--port cannot be {port}. Ports run from 1 to 65535.") from None
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InputError(
                    f"Port {port} is in use by another program. Stop that, or choose another "
                    "with --port."
                ) from None
            cause = os.strerror(error.errno or 0)
            raise InputError(f"Cannot listen on {host}, port {port}: {cause}.") from None

    @property
    def url(self) -> str:
        """The address as seen from this computer. It never holds the token."""
        host, port = self.bound.getsockname()[:2]
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def server(self, app: Any, most_body_bytes: int, public: tuple[str, ...] = ()) -> "Server":
        """The guarded app, to be started by ``run([listener.bound])``.

        Paths in ``public`` need no token. Setting ``should_exit`` stops it from another thread.
        """
        uvicorn = require("uvicorn", "serve", "Listening on a port")
        config = uvicorn.Config(
            RequestGuard(app, self.token, most_body_bytes, public),
            log_level="warning",
            access_log=False,  # a first visit carries the token in its address
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        return uvicorn.Server(config)

    def run(self, app: Any, most_body_bytes: int, public: tuple[str, ...] = ()) -> None:
        """Answer requests until Ctrl-C or SIGTERM, then finish those in progress."""
        with self.bound, suppress(KeyboardInterrupt):
            self.server(app, most_body_bytes, public).run([self.bound])
