"""A real OPC UA server on a free port of this computer, whose history outlives its restarts."""

import asyncio
import logging
import socket
import threading
from bisect import bisect_left
from datetime import datetime
from pathlib import Path

from asyncua import Server, ua
from asyncua.crypto import cert_gen
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.history import HistoryDict
from cryptography.x509 import ExtendedKeyUsageOID

HOST = "127.0.0.1"
LOGIN = ("kim", "s3cret:@/word")


class History(HistoryDict):
    def __init__(self, kept: dict) -> None:
        super().__init__()
        self._kept = kept

    async def read_node_history(self, node_id, start, end, nb_values):
        values = self._kept[node_id.Identifier]
        first = bisect_left(values, start, key=lambda value: value.SourceTimestamp)
        return values[first : first + nb_values], None


class Logins:
    def get_user(self, _server, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == LOGIN else None


class PlantServer:
    """Each tag such as ``P1.flow`` is a variable of its machine's object, with the id ns=2;s=TAG.

    With ``keys``, a folder for its certificate, it takes only ``LOGIN``, and only encrypted.
    """

    def __init__(self, tags: list[str], keys: Path | None = None) -> None:
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address, self.keys = f"opc.tcp://{HOST}:{self.port}", keys
        self.kept: dict[str, list[ua.DataValue]] = {tag: [] for tag in tags}
        self.has_history, self._is_up, self._server = True, False, None
        self._ids = {tag: ua.NodeId(tag, 2) for tag in tags}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    async def _build(self) -> Server:
        server = Server(user_manager=Logins() if self.keys else None)
        await server.init()
        server.set_endpoint(self.address)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if self.keys:
            key, certificate = self.keys / "plant.pem", self.keys / "plant.der"
            uses, uri = [ExtendedKeyUsageOID.SERVER_AUTH], server.get_application_uri()
            await cert_gen.setup_self_signed_certificate(key, certificate, uri, HOST, uses, {})
            await server.load_certificate(certificate)
            await server.load_private_key(key)
            server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.iserver.history_manager.set_storage(History(self.kept))
        await server.register_namespace("urn:plant")
        line, machines = await server.nodes.objects.add_folder(2, "Line"), {}
        for tag, node in self._ids.items():
            machine, sensor = tag.split(".")
            if machine not in machines:
                machines[machine] = await line.add_object(2, machine)
            await machines[machine].add_variable(node, f"2:{sensor}", 0.0)
        return server

    async def _start(self) -> None:
        # Building takes seconds, so a restart keeps the nodes. It ends all sessions.
        self._server = self._server or await self._build()
        for tag, node in self._ids.items():
            flag = ua.DataValue(self.has_history)
            await self._server.write_attribute_value(node, flag, ua.AttributeIds.Historizing)
            for value in self.kept[tag][-1:]:
                await self._server.write_attribute_value(node, value)
        await self._server.start()
        self._is_up = True

    async def _stop(self) -> None:
        if self._is_up:
            self._is_up = False
            await self._server.stop()
            for task in asyncio.all_tasks():  # those of its sessions
                if not task.get_coro().__qualname__.startswith("PlantServer"):
                    task.cancel()

    async def _write(self, time: datetime, values: dict[str, float | None]) -> None:
        bad = ua.StatusCode(ua.StatusCodes.BadSensorFailure)
        for tag, value in values.items():
            status = bad if value is None else ua.StatusCode()
            data = ua.DataValue(ua.Variant(value), status, SourceTimestamp=time)
            self.kept[tag].append(data)
            if self._is_up:
                await self._server.write_attribute_value(self._ids[tag], data)

    def write(self, time: datetime, values: dict[str, float | None]) -> None:
        """None is a bad status. While the server is stopped, values reach only its history."""
        self._do(self._write(time, values))

    def rebuild(self) -> None:
        """While it is stopped: all but the history is made anew."""
        self._server = self._do(self._build())

    def start(self) -> None:
        self._do(self._start())

    def stop(self) -> None:
        self._do(self._stop())

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
