#!/bin/sh
# Usage: invite-hosts.sh TOPOLOGY FOLDER NAME...
# Leaves a join token in FOLDER for each named host that is not enrolled. A token works once, and only for its name.
set -eu
topology=$1
folder=$2
shift 2
umask 077

# The admin's client.yaml names the published port, which is not the service's address inside the stack.
client=$(mktemp -d)
trap 'rm -r "$client"' EXIT
cp -R "$(dirname "$OAKUM_CONFIG")/." "$client"
sed "s/^address: .*/address: $topology/" "$OAKUM_CONFIG" >"$client/client.yaml"
export OAKUM_CONFIG="$client/client.yaml"

enrolled=$(oakum get hosts)
for name; do
  rm -f "$folder/$name"
  if echo "$enrolled" | grep -q "^$name "; then continue; fi
  created=$(oakum token create --name "$name" --label stack=compose -o json)
  echo "$created" | node --print 'JSON.parse(fs.readFileSync(0)).token' >"$folder/$name"
  echo "$name is invited"
done
