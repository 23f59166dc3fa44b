#!/usr/bin/env bash
# Makes the given directory a virtual environment of the Python version in .python-version.
# An environment of another version is replaced. PYTHON, if set, is the only interpreter tried.
set -euo pipefail
venv=${1:?usage: ensure-venv.sh DIRECTORY}
version=$(tr -d '[:space:]' <"$(dirname "$0")/../.python-version")

fail() {
  echo "$1" >&2
  exit 1
}

# Runs the interpreter, since a pyenv shim is on PATH even when it cannot start one.
has_version() {
  "$1" -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != sys.argv[1])' "$version" &>/dev/null
}

find_interpreter() {
  local candidate
  while IFS= read -r candidate; do
    has_version "$candidate" && echo "$candidate" && return
  done < <(
    type -aP "python$version" python3 python || true
    printf '%s\n' "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python
  )
  command -v uv >/dev/null || return 1
  uv python find --system "$version" 2>/dev/null ||
    { uv python install --no-bin "$version" >&2 && uv python find --system "$version"; }
}

if [ -x "$venv/bin/pip" ] && has_version "$venv/bin/python"; then
  exit 0
fi

if [ -n "${PYTHON:-}" ]; then
  has_version "$PYTHON" || fail "PYTHON=$PYTHON is not a working Python $version."
  interpreter=$PYTHON
else
  interpreter=$(find_interpreter) ||
    fail "Python $version is required: install it, or install uv and let it download Python."
fi

"$interpreter" -c 'import ensurepip' 2>/dev/null ||
  fail "$interpreter has no ensurepip module: install the package python$version-venv."
if [ -e "$venv" ]; then
  [ -f "$venv/pyvenv.cfg" ] || fail "$venv exists and is not a virtual environment: remove it."
  echo "Replacing $venv, which is not a working environment of Python $version." >&2
fi
"$interpreter" -m venv --clear "$venv"
