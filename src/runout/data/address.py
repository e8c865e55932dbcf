"""The address of a database table or query, given in place of a file name."""

import os
import re
from typing import Self
from urllib.parse import unquote

from runout.data.errors import InputError, without_passwords

# A path object folds two slashes into one.
_START = re.compile(r"\s*([a-z][a-z0-9+.:_-]+:(?=//)|(postgres|postgresql|sqlite):(?=/))", re.I)
_HOST = r"(?:\[[^\]]*\]|[^:/?@,]*)(?::\d+)?"
# People paste passwords unescaped, so one ends at the first @ after which the rest makes sense.
_SERVER = re.compile(
    r"/{1,2}(?:(?P<user>[^:/?]*?)(?::(?P<password>.*?))?@)??"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^?@]*)?)(?:\?(?P<settings>\w+=.*))?",
    re.S,
)
_SECRET = re.compile(r"(?i)password|secret|^scram_")  # in the name of a setting
FORMS = "postgresql://USER@HOST/DATABASE?table=NAME or sqlite:///FILE?table=NAME"


def is_address(source: object) -> bool:
    """Whether a source names a database, or any other URL, and so no file."""
    return isinstance(source, str | os.PathLike) and bool(_START.match(os.fspath(source)))


class Address(str):
    """A database address. Its text has no passwords, so printing or saving it leaks none."""

    scheme: str
    place: str  # SQLite's file, or PostgreSQL's host and database; empty if it makes no sense
    user: str
    settings: dict[str, str]  # of the connection, passwords among them
    table: str
    query: str

    def __new__(cls, text: str) -> Self:
        if isinstance(text, cls):
            return text
        scheme, rest = re.split(r":(?=/)", text.strip(), maxsplit=1)
        scheme = re.sub(r"^jdbc:|\+.*", "", scheme.lower())
        scheme = "postgresql" if scheme == "postgres" else scheme
        rest, query = [*re.split(r"[?&]query=", rest, maxsplit=1), ""][:2]
        user, password = "", None
        if scheme == "sqlite":
            place, _, tail = re.sub(r"^/{1,3}", "", rest).partition("?")
        elif found := _SERVER.fullmatch(rest):
            user, password = found["user"] or "", found["password"]
            place, tail = found["place"] or "/", found["settings"] or ""
        else:
            place = tail = ""
        pairs = [part.split("=", 1) for part in re.split(r"[&?](?=\w+=)", tail) if "=" in part]
        shown = ["=".join(pair) for pair in pairs if not _SECRET.search(pair[0])]
        shown += [f"query={without_passwords(query)}"] * bool(query)
        start = "/" if scheme == "sqlite" else f"{user}@" * bool(user)
        words = f"{scheme}://{start}{place}" + "?" * bool(shown) + "&".join(shown)

        address = super().__new__(cls, words)
        address.scheme, address.place, address.user = scheme, place, unquote(user)
        address.settings = {name.lower(): unquote(value) for name, value in pairs}
        if password:
            address.settings["password"] = unquote(password)
        address.table = address.settings.pop("table", "")
        address.query = (query if re.search(r"\s", query) else unquote(query)).rstrip("; \t\r\n")
        return address

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Pickle the address without its passwords, as for a task on a cluster."""
        return Address, (str(self),)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def check(self) -> None:
        """Refuse an address that no database could answer."""
        if self.scheme not in ("postgresql", "sqlite"):
            raise InputError(
                f"Runout does not open {self.scheme}:// addresses. Give a file, or {FORMS}."
            )
        if not self.place:
            raise InputError(f"The {self.scheme} address cannot be read. Write it as {FORMS}.")
        if self.table and self.query:
            raise InputError(f"{self.label} is given both table= and query=. Drop one.")

    def at(self, file: str) -> "Address":
        """The same table or query in another SQLite file."""
        _, mark, tail = self.partition("?")
        return Address(f"sqlite:///{file}{mark}{tail}")

    @property
    def database(self) -> str:
        """The address without its table, query and settings."""
        return self.partition("?")[0]

    @property
    def short_name(self) -> str:
        """The table, or the first that the query reads, without its schema; it may be empty."""
        first = re.search(r"""(?i)\bfrom\s+([\w."]+)(?![\w."]*\))""", self.query)
        return (first[1] if first else self.table).rpartition(".")[2].strip('"')

    @property
    def label(self) -> str:
        """The name of this source in messages."""
        what = f"table {self.table}" if self.table else "the query"
        return f"{what} of {self.database}" if self.table or self.query else self.database
