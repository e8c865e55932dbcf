#!/bin/bash
# Runs scripts/windows_checks.py on Linux, with Windows' Python and wheels under Wine.
#
#     scripts/check_windows.sh FOLDER [pytest's options, such as -k "not demo"]
#
# It needs wine, micromamba, uv and binutils. FOLDER keeps the environment and the compiled kernels
# for the next run.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
home=$(realpath -m "${1:?Name a folder for the environment.}")
shift
export WINEPREFIX=$home/prefix WINEDEBUG=-all LC_ALL=C.UTF-8
unset PYTHONDONTWRITEBYTECODE # each command would compile its libraries again
# Wine 8 lacks parts of the C runtime, which conda-forge has, and of WMI, which Python does without.
export WINEDLLOVERRIDES='ucrtbase=n,b;wbemprox,winedbg.exe,mscoree,mshtml=d'

if [ ! -e "$home/python/python.exe" ]; then
  micromamba create --yes --quiet --prefix "$home/python" --platform win-64 \
    --override-channels --channel conda-forge python=3.12 ucrt vcomp14
  rm -rf "$home/python/lib" # pip, in a folder that would hide Lib
  wine winecfg -v win10
fi
# polars takes its random numbers from a library that Wine 8 lacks. This one passes the call on.
printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$home/random.def"
ld -m i386pep --shared --entry 0 -o "$home/python/bcryptprimitives.dll" "$home/random.def"

# The OpenBLAS of NumPy 2.5 crashes on new AMD processors where OPENBLAS_CORETYPE is Haswell.
uv pip install --quiet --target "$home/python/Lib/site-packages" \
  --python-platform windows --python-version 3.12 "numpy<2.5" \
  --requirements "$root/pyproject.toml" --extra serve --extra signals --extra instruments pytest
uv pip install --quiet --target "$home/python/Lib/site-packages" --no-deps --reinstall "$root"

# Wine has no network shares, but opens a folder of this name as \\server\share.
mkdir -p "$WINEPREFIX/dosdevices/unc/server/share"
export RUNOUT_SHARE='\\server\share' NUMBA_CACHE_DIR="Z:$home/kernels"
cp "$root/scripts/windows_checks.py" "$home"
cd "$home"
wine python/python.exe -m pytest -v windows_checks.py "$@" </dev/null 2>&1 | cat
