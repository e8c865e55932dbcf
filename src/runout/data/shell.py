"""Words of a command, quoted for this computer's shell."""

import re
import shlex
import sys


def quoted(word: str) -> str:
    """In Windows, with the double quotes that both cmd and PowerShell read."""
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:,./\\-]+", word):
        return word
    # Backslashes before a quote would escape it. With \" for a quote, cmd would act on > and &.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
