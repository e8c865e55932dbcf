"""An MQTT broker's address, and connections to it."""

import os
import re
import ssl
import time
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

from runout.data.errors import InputError
from runout.data.extras import require

PASSWORD_VARIABLE = "RUNOUT_MQTT_PASSWORD"
CERTIFICATE_VARIABLES = ("RUNOUT_MQTT_CERT", "RUNOUT_MQTT_KEY", "RUNOUT_MQTT_KEY_PASSWORD")
PATIENCE = 10.0  # seconds, for an answer
_KEEP_ALIVE = 30
_MOST_IN_FLIGHT = 60_000  # of 65,535 packet numbers
_SESSION_SECONDS = 30 * 86_400
# A topic may hold # and +, and a pasted password anything, so urlsplit cannot parse this.
# The login is as short as it can be, so that an @ in the topic stays there.
_ADDRESS = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:/]*?)(?::(?P<password>.*?))?@)??"
    r"(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(?::(?P<port>\d{1,5}))?/(?P<topic>.+)"
)
_DENIED = ("Bad user name or password", "Not authorized")
# By OpenSSL's codes for a certificate that fails (X509_V_ERR_*).
_CERTIFICATE_ADVICE = {
    (2, 18, 19, 20, 21): "Set SSL_CERT_FILE to the PEM file of the authority that signed it",
    (62, 64): "Use the host name that the certificate states",
    range(80, 95): "From version 3.13, Python checks certificates strictly against RFC 5280. Have "
    "the certificate or its authority's issued again with that put right, or use Python 3.12",
}


class AccessDeniedError(InputError):
    """The broker refused the login or the subscription."""


class _RejectedError(ConnectionError):
    """The broker rejected the connection, perhaps for an MQTT version that it does not know."""


@dataclass(frozen=True)
class Broker:
    """A broker's address and topic. ``str`` leaves out the password."""

    host: str
    port: int
    topic: str
    is_secure: bool = False
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, address: str, option: str) -> Self:
        found = _ADDRESS.fullmatch(address)
        if not found or not 0 < int(found["port"] or 1) < 2**16:
            raise InputError(
                f"{option} must be an address with a topic, such as mqtt://broker/plant/pumps "
                "or, over TLS, mqtts://user@broker:8883/plant/pumps."
            )
        require("paho.mqtt.client", "serve", "MQTT")
        is_secure, user = found["scheme"] == "mqtts", unquote(found["user"] or "") or None
        password = unquote(found["password"] or "") or os.environ.get(PASSWORD_VARIABLE)
        if is_secure:
            _check_client_certificate()
        port = int(found["port"] or (8883 if is_secure else 1883))
        return cls(found["host"].strip("[]"), port, found["topic"], is_secure, user, password)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"mqtt{'s' * self.is_secure}://{host}:{self.port}/{self.topic}"

    def connected(self, session: str = "", on_message: Any = None) -> tuple[Any, bool]:
        """A client whose loop the caller drives, and whether the broker had kept its ``session``.

        Raises ``OSError`` where trying again may help.
        """
        from paho.mqtt.client import Client, MQTTv5
        from paho.mqtt.enums import CallbackAPIVersion
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.properties import Properties

        # MQTT 5 lets a whole burst be in flight. Under 3.1.1, the broker's short queue overflows.
        wishes = Properties(PacketTypes.CONNECT)
        wishes.ReceiveMaximum = _MOST_IN_FLIGHT
        wishes.SessionExpiryInterval = _SESSION_SECONDS * bool(session)
        client = Client(CallbackAPIVersion.VERSION2, session, protocol=MQTTv5, manual_ack=True)
        try:
            return self._connect(client, on_message, clean_start=not session, properties=wishes)
        except _RejectedError:
            client = Client(CallbackAPIVersion.VERSION2, session, not session, manual_ack=True)
            return self._connect(client, on_message)

    def _why_closed(self) -> str:
        """A broker that dislikes the client's TLS closes the connection without a word of MQTT."""
        certificate, key, _ = CERTIFICATE_VARIABLES
        if not self.is_secure:
            return "If this port uses TLS, write mqtts://"
        if os.environ.get(certificate):
            return f"Check that this port uses TLS, and that the broker trusts {certificate}"
        return (
            "Check that this port uses TLS. If the broker asks for a client certificate, set "
            f"{certificate} and {key} to its files"
        )

    def _connect(self, client: Any, on_message: Any, **wishes: Any) -> tuple[Any, bool]:
        answers: list[tuple[Any, Any]] = []
        client.on_connect = lambda _client, _data, flags, code, _more: answers.append((flags, code))
        client.on_message, client.connect_timeout = on_message, PATIENCE
        if self.user:
            client.username_pw_set(self.user, self.password)
        if self.is_secure:
            certificate, key, password = _client_certificate()
            client.tls_set(certfile=certificate, keyfile=key, keyfile_password=password)
        try:
            client.connect(self.host, self.port, _KEEP_ALIVE, **wishes)
            wait_for(client, lambda: bool(answers))
        except ssl.SSLCertVerificationError:
            raise
        except (_RejectedError, ssl.SSLError, ConnectionResetError, BrokenPipeError):
            raise _RejectedError(f"it closed the connection. {self._why_closed()}") from None
        flags, code = answers[0]
        if str(code) in _DENIED:
            raise AccessDeniedError(
                f"{self} refuses the login. Put the user in the address (mqtt://user@...) and the "
                f"password in the environment variable {PASSWORD_VARIABLE}."
            )
        if code.is_failure:
            raise _RejectedError(str(code))
        return client, flags.session_present


def _client_certificate() -> tuple[Any, ...]:
    certificate, key, password = (os.environ.get(name) or None for name in CERTIFICATE_VARIABLES)
    return certificate, key, password or ""  # with None, OpenSSL would ask on the terminal


def _check_client_certificate() -> None:
    certificate, key, password = _client_certificate()
    try:
        if certificate or key:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_cert_chain(certificate or "", key, password)
    except OSError as error:
        raise InputError(
            "Cannot use the client certificate ({}). {} must name its PEM file, and {} that of its "
            "key, unless one file holds both. An encrypted key needs {}.".format(
                error_text(error), *CERTIFICATE_VARIABLES
            )
        ) from None


def wait_for(client: Any, is_done: Any) -> None:
    """Run a client's network loop until ``is_done`` returns true."""
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        if client.loop(0.2) and not is_done():
            raise _RejectedError("the connection was closed")
        if time.monotonic() > deadline:
            raise TimeoutError("no answer")


def error_text(error: object) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = [text for codes, text in _CERTIFICATE_ADVICE.items() if error.verify_code in codes]
        return ". ".join(
            [f"its certificate is refused ({error.verify_message.rstrip('.')})", *advice]
        )
    return getattr(error, "strerror", None) or str(error)
