"""Where the files that tests read are kept."""

import os
from pathlib import Path

TESTS = Path(__file__).resolve().parent
SAVED = TESTS / "saved"
DATA = Path(os.environ.get("RUNOUT_DATA", TESTS.parents[1] / "shared" / "data"))
