"""An OPC UA server's address, the login to it, and its variables."""

import hashlib
import os
import re
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from runout.data.errors import InputError
from runout.data.extras import require

PASSWORD_VARIABLE = "RUNOUT_OPCUA_PASSWORD"
PATIENCE = 20.0  # seconds, for an answer
_SESSION_SECONDS = 30  # servers allow few sessions, so that of a killed watch must end soon
_CERTIFICATE_DAYS = 3650
_POLICIES = ("Aes256Sha256RsaPss", "Basic256Sha256", "Aes128Sha256RsaOaep")  # the best first
_MOST_NODES = 50_000
_ADDRESS = re.compile(
    r"opc\.tcp://(?:(?P<user>[^:/]+)@)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\])"
    r"(?::(?P<port>\d{1,5}))?(?P<path>/[^@]*)?"
)


@dataclass(frozen=True)
class OpcUaServer:
    """``keys`` is the folder of certificates. Without one, the connection is not encrypted."""

    url: str
    user: str | None
    keys: Path | None

    @classmethod
    def at(cls, address: str, keys: str | Path | None) -> Self:
        found = _ADDRESS.fullmatch(address)
        if not found or not 0 < int(found["port"] or 1) < 2**16:
            raise InputError(
                "--opcua must be an address such as opc.tcp://host:4840 or opc.tcp://user@host. "
                f"A password belongs in the environment variable {PASSWORD_VARIABLE}."
            )
        require("asyncua", "opcua", "OPC UA")
        if found["user"] and keys is None:
            raise InputError(
                "A password is sent only to a server whose certificate is checked. Give "
                "--opcua-keys with a folder for the certificates."
            )
        url = f"opc.tcp://{found['host']}:{found['port'] or 4840}{found['path'] or ''}"
        return cls(url, unquote(found["user"] or "") or None, Path(keys) if keys else None)

    async def client(self) -> Any:
        """A client that is ready to connect."""
        from asyncua import Client, ua

        client = Client(self.url, timeout=PATIENCE, watchdog_intervall=PATIENCE)
        client.name = client.description = "Runout"
        client.application_uri = f"urn:{socket.gethostname()}:runout"
        client.session_timeout = 1000 * _SESSION_SECONDS
        endpoints = await client.connect_and_get_server_endpoints()
        if self.keys:
            await self._secure(client, endpoints, self.keys)
        elif all(each.SecurityMode != ua.MessageSecurityMode.None_ for each in endpoints):
            raise InputError(
                f"{self.url} takes only secure connections. Give --opcua-keys with a folder for "
                "the certificates."
            )
        if self.user:
            client.set_user(self.user)
            client.set_password(os.environ.get(PASSWORD_VARIABLE, ""))
        return client

    async def _secure(self, client: Any, endpoints: list[Any], keys: Path) -> None:
        from asyncua import ua
        from asyncua.crypto import security_policies, uacrypto
        from cryptography import x509

        policies = [getattr(security_policies, f"SecurityPolicy{name}") for name in _POLICIES]
        encrypted = ua.MessageSecurityMode.SignAndEncrypt
        offered = {e.SecurityPolicyUri: e for e in endpoints if e.SecurityMode == encrypted}
        if not (policy := next((each for each in policies if each.URI in offered), None)):
            raise InputError(
                f"{self.url} offers no sound encryption. Turn on SignAndEncrypt with "
                "Basic256Sha256 there."
            )
        certificate, key, trusted = keys / "client.der", keys / "client.pem", keys / "server.der"
        try:
            if not certificate.exists() and not key.exists():
                _make_certificate(certificate, key, client.application_uri)
            shown = offered[policy.URI].ServerCertificate
            shown = shown[: int.from_bytes(shown[2:4]) + 4]  # the first of a chain
            if not trusted.exists() or trusted.read_bytes() != shown:
                (keys / "untrusted.der").write_bytes(shown)
                raise InputError(
                    f"{self.url} shows {'another' if trusted.exists() else 'a new'} certificate, "
                    f"with the thumbprint {hashlib.sha1(shown).hexdigest().upper()}. If the "
                    f"server's own settings show the same, rename '{keys / 'untrusted.der'}' to "
                    f"server.der. The server must also trust '{certificate}'."
                )
            if (end := uacrypto.x509_from_der(shown).not_valid_after_utc) < datetime.now(UTC):
                raise InputError(f"The certificate of {self.url} ended on {end:%F}. Renew it.")
            own = await uacrypto.load_certificate(certificate)
            names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
            await client.set_security(policy, certificate, key, server_certificate=trusted)
            if not self.user and (keys / "user.der").exists():
                await client.load_client_certificate(keys / "user.der")
                await client.load_private_key(keys / "user.pem")
        except InputError:
            raise
        except (OSError, ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
            raise InputError(f"Cannot use the certificates in '{keys}': {error}") from None

    def refusal(self, code: str) -> InputError | None:
        """What to do about a status with which the server turns the watch away."""
        if re.search("UserAccess|IdentityToken|UserSignature", code):
            return InputError(
                f"{self.url} refuses the login ({code}). Put the user in the address "
                f"(opc.tcp://user@...) and the password in the variable {PASSWORD_VARIABLE}."
            )
        if re.search("Certificate|Security", code):
            own = f"'{self.keys / 'client.der'}'" if self.keys else "the watch (--opcua-keys)"
            return InputError(f"{self.url} refuses the connection ({code}). Let it trust {own}.")
        return None


def _make_certificate(certificate: Path, key: Path, uri: str) -> None:
    from asyncua.crypto import cert_gen, uacrypto
    from cryptography import x509

    private = cert_gen.generate_private_key()
    names = [x509.UniformResourceIdentifier(uri), x509.DNSName(socket.gethostname())]
    uses = [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    made = cert_gen.generate_self_signed_app_certificate(
        private, "Runout", {}, names, uses, _CERTIFICATE_DAYS
    )
    key.parent.mkdir(parents=True, exist_ok=True)
    key.touch(0o600)
    key.write_bytes(cert_gen.dump_private_key_as_pem(private))
    certificate.write_bytes(uacrypto.der_from_x509(made))


async def browse_variables(client: Any) -> dict[str, str]:
    """The node id of each variable under Objects, by its path, such as ``Line1/P1/flow``."""
    from asyncua import ua

    variables: dict[str, str] = {}
    waiting, seen = [("", client.nodes.objects)], set()
    for path, node in waiting:
        for child in await node.get_children_descriptions():
            name, key = path + (child.BrowseName.Name or ""), child.NodeId.to_string()
            is_property = child.ReferenceTypeId.Identifier == ua.ObjectIds.HasProperty
            is_standard = not child.NodeId.NamespaceIndex
            if is_property or is_standard or key in seen:
                continue
            seen.add(key)
            if child.NodeClass == ua.NodeClass.Variable:
                variables[name] = key
            waiting.append((f"{name}/", client.get_node(key)))
        if len(seen) > _MOST_NODES:
            raise InputError("The server has too many nodes to search. List the sensors in --tags.")
    return variables
