import { sha256 } from "../base/digest.js";
import { SERVER_NAME } from "../pki/identity.js";
import { AGENT_PATHS } from "./layout.js";

export const INSTALL_SCRIPT_PATH = "/agent/install.sh";

/** It carries the CA, so that everything it downloads is verified. The printed command checks the script itself. */
export function installScript(ca: string): string {
  return `#!/bin/sh
# Usage: OAKUM_JOIN_TOKEN=TOKEN sh install.sh HUB PUBLIC_HUB [--replace]
set -eu
hub=$1 public=$2
shift 2
fail() { echo "error: $1" >&2; exit 1; }
blame_clock() {
  told=$(curl -skgI --max-time 5 --noproxy '*' "https://$public${INSTALL_SCRIPT_PATH}" | sed -n 's/^[Dd]ate: //p' | tr -d '\\r')
  [ -n "$told" ] || return 0
  off=$(($(date +%s) - $(date -d "$told" +%s)))
  [ "\${off#-}" -le 300 ] || fail "this host's clock is \${off#-} s off the hub's; set both by NTP"
}
[ "$(id -u)" = 0 ] || fail "run this as root"
case $(uname -m) in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; *) fail "there is no agent for $(uname -m)" ;; esac
case $(. /etc/os-release && echo "$ID \${ID_LIKE:-}") in
  *debian* | *ubuntu*) format=deb ;;
  *rhel* | *fedora* | *centos*) format=rpm ;;
  *) fail "this system has neither apt nor dnf" ;;
esac
if [ ! -x ${AGENT_PATHS.command} ]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  cat >"$folder/ca.crt" <<'END'
${ca.trim()}
END
  package=$folder/oakum-agent.$format
  code=$(curl -sS --noproxy '*' --cacert "$folder/ca.crt" --connect-to "::$public" -o "$package" -w '%{http_code}' \\
    "https://${SERVER_NAME}/agent/oakum-agent-$arch.$format") || { blame_clock; exit 1; }
  [ "$code" = 200 ] || fail "$(head -c 500 "$package")"
  if [ $format = deb ]; then dpkg --install "$package"; else rpm --upgrade "$package"; fi
fi
${AGENT_PATHS.command} host enrol --hub "$hub" --public-hub "$public" "$@"
`;
}

/** The addresses and the token have been checked to hold nothing that a shell would read. */
export function enrolCommand(ca: string, token: string, hub: string, publicHub: string): string {
  return [
    "f=$(mktemp)",
    `curl -fsSkg --noproxy '*' -o "$f" 'https://${publicHub}${INSTALL_SCRIPT_PATH}'`,
    `echo "${sha256(installScript(ca))}  $f" | sha256sum --check --quiet`,
    `OAKUM_JOIN_TOKEN=${token} sh "$f" '${hub}' '${publicHub}'`,
  ].join(" && ");
}
