#!/bin/sh
# Usage: run-host.sh HUB PUBLIC_HUB FOLDER
# Enrols this host if FOLDER holds a new join token for it, and then becomes its agent.
set -eu
hub=$1
public_hub=$2
invitation=$3/$(uname -n)
state=/var/lib/oakum-agent

if [ -s "$invitation" ] && ! cmp -s "$invitation" $state/used-invitation; then
  # A new token for a host that has an identity means that its Host was deleted.
  if OAKUM_JOIN_TOKEN=$(cat "$invitation") oakum host enrol --hub "$hub" --public-hub "$public_hub" --replace --without-systemd; then
    cp "$invitation" $state/used-invitation
  fi
fi
if [ ! -f $state/identity.json ]; then
  echo "error: this host is not enrolled; if its Host exists, delete that, and run \`docker compose up\` again" >&2
  exit 1
fi

# Only the state is on a volume, so a new container lacks the settings.
mkdir -p /etc/oakum-agent
printf '{"hub":"%s","publicHub":"%s"}\n' "$hub" "$public_hub" >/etc/oakum-agent/agent.json
exec oakum agent
