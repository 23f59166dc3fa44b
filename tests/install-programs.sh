#!/usr/bin/env bash
# Installs the programs that the tests run, where they are missing.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:$PWD/.tools/bin"

missing() {
  for program; do
    command -v "$program" >/dev/null || return 0
  done
  return 1
}

apt_install() {
  local sudo
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Takes Debian's package names, then Homebrew's.
install_required() {
  local packages
  if command -v apt-get >/dev/null; then
    read -ra packages <<<"$1"
    apt_install "${packages[@]}"
  elif command -v brew >/dev/null; then
    read -ra packages <<<"$2"
    brew install "${packages[@]}"
  else
    echo "Install $1 with your package manager, and run this again." >&2
    exit 1
  fi
}

if missing redis-server prometheus promtool openssl; then
  install_required "redis-server prometheus openssl" "redis prometheus openssl"
fi

# Debian keeps PostgreSQL's server programs off PATH.
if missing initdb postgres && ! compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null; then
  install_required postgresql postgresql@18
  if ! command -v apt-get >/dev/null; then
    brew link --force postgresql@18 # so does Homebrew
  fi
fi

if missing strace && command -v apt-get >/dev/null; then
  apt_install strace
fi

if missing chromium && missing chromium-browser && missing google-chrome; then
  if command -v apt-get >/dev/null; then
    apt_install chromium fonts-dejavu-core
  else
    echo "Without Chromium or Chrome on PATH, the tests of the page are skipped." >&2
  fi
fi

if [ ! -x .tools/bin/weed ]; then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge \
      seaweedfs=4.18 kubernetes-helm=4.2.0 docker-compose=5.5.1 actionlint=1.7.12 >/dev/null
  else
    echo "Without micromamba, the tests that need SeaweedFS, Helm or Compose are skipped." >&2
  fi
fi
