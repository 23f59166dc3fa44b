#!/usr/bin/env bash
# Adds the missing secrets for docker-compose.yml to .env, or to the file given.
# Existing lines are never changed.
set -euo pipefail
umask 077
file=${1:-"$(dirname "$0")/../.env"}
: >>"$file"
for name in PODOBA_API_KEYS REDIS_PASSWORD POSTGRES_PASSWORD QDRANT_API_KEY GRAFANA_PASSWORD; do
  grep -Eq "^[[:space:]]*(export[[:space:]]+)?${name}[[:space:]]*[=:]" "$file" && continue
  [ -z "$(tail -c 1 "$file")" ] || echo >>"$file" # the last line has no newline
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >>"$file"
  echo "Added $name."
done
echo "The secrets are in $file. PODOBA_API_KEYS there is the admin key."
