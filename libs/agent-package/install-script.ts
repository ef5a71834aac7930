// The shell script that installs the agent on a host and enrols it, and the command that fetches and runs that script.
import { sha256 } from "../base/digest.js";
import { SERVER_NAME } from "../pki/identity.js";
import { AGENT_PATHS } from "./layout.js";
import { systemCheck } from "./supported-systems.js";

export const INSTALL_SCRIPT_PATH = "/agent/install.sh";

/** Each function first installs the package's dependencies, and leaves the package manager alone if none is missing. */
const INSTALLERS = `install_deb() {
  depends=$(dpkg-deb --field "$package" Depends)
  needs_glibc "$(echo "$depends" | sed -n 's/.*libc6 (>= \\([0-9.]*\\)).*/\\1/p')"
  refuse_if_unfit
  missing=
  for name in $(echo "$depends" | sed 's/([^)]*)//g; s/,/ /g'); do
    dpkg-query --show --showformat='\${Status}' "$name:$arch" 2>/dev/null | grep -q ' installed$' || missing="$missing $name"
  done
  if [ -n "$missing" ]; then
    # One dead source fails the update, though the lists that matter have arrived.
    apt-get update || true
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-remove -oDPkg::Lock::Timeout=300 $missing ||
      fail "the agent needs$missing, which apt cannot install; install that, and run this again"
  fi
  dpkg --install "$package"
}
install_rpm() {
  requires=$(rpm --query --package --requires "$package" | grep '^lib' || true)
  needs_glibc "$(echo "$requires" | sed -n 's/.*(GLIBC_\\([0-9.]*\\)).*/\\1/p' | sort -V | tail -n 1)"
  refuse_if_unfit
  missing=
  for name in $requires; do
    rpm --query --quiet --whatprovides "$name" || missing="$missing $name"
  done
  if [ -n "$missing" ]; then
    dnf install --assumeyes $missing ||
      fail "the agent needs$missing, which dnf cannot install; install that, and run this again"
  fi
  # A broken install may be of the same version, or of a later one.
  rpm --upgrade --force "$package"
}`;

/** A shell function that succeeds if the agent is completely installed and starts. */
const IS_WHOLE_FUNCTION = `is_whole() {
  [ -x ${AGENT_PATHS.node} ] && [ -f ${AGENT_PATHS.bundle} ] && [ -f ${AGENT_PATHS.unit} ] || return 1
  [ -x ${AGENT_PATHS.command} ] || return 1
  # An install that was cut short has all its files, and yet blocks apt.
  case $(dpkg-query --show --showformat='\${Status}' oakum-agent 2>/dev/null) in *half-* | *unpacked) return 1 ;; esac
  ${AGENT_PATHS.launcher} --version 2>/dev/null | grep -q .
}`;

/** The script carries the CA, so that all it downloads is verified. `enrolCommand` checks the script's own checksum. */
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
${IS_WHOLE_FUNCTION}
${INSTALLERS}

${systemCheck()}
[ "$(id -u)" = 0 ] || fail "run this as root"

if ! is_whole; then
  case $(readlink ${AGENT_PATHS.command} || true) in
    */node_modules/*) fail "${AGENT_PATHS.command} is npm's, and the agent's package would replace it; move it to /usr/local/bin" ;;
  esac
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  cat >"$folder/ca.crt" <<'END'
${ca.trim()}
END
  package=$folder/oakum-agent.$format
  code=$(curl -sS --noproxy '*' --cacert "$folder/ca.crt" --connect-to "::$public" -o "$package" -w '%{http_code}' \\
    "https://${SERVER_NAME}/agent/oakum-agent-$arch.$format") || { blame_clock; exit 1; }
  [ "$code" = 200 ] || fail "$(head -c 800 "$package")"
  install_$format
  said=$(${AGENT_PATHS.launcher} --version 2>&1) ||
    fail "the agent is installed, but does not start: $(echo "$said" | head -n 1); fix that, and run this again"
  # The CA's last lines are its signature, so a host that has them is this installation's already.
  signature=$(tail -n 3 "$folder/ca.crt" | head -n 1)
  if [ $# = 0 ] && [ -e ${AGENT_PATHS.settings} ] && grep -qsF "$signature" ${AGENT_PATHS.state}/identity.json; then
    echo "The agent is installed again, and this machine stays enrolled."
    exit 0
  fi
fi
${AGENT_PATHS.launcher} host enrol --hub "$hub" --public-hub "$public" "$@"
`;
}

/** Builds the command to run on a new host. The caller has checked that the addresses and token are safe in a shell. */
export function enrolCommand(ca: string, token: string, hub: string, publicHub: string): string {
  return [
    "f=$(mktemp)",
    `curl -fsSkg --noproxy '*' -o "$f" 'https://${publicHub}${INSTALL_SCRIPT_PATH}'`,
    // BusyBox has no long options, and a system that uses it must get far enough to be told that it is not supported.
    `echo "${sha256(installScript(ca))}  $f" | sha256sum -c >/dev/null`,
    `OAKUM_JOIN_TOKEN=${token} sh "$f" '${hub}' '${publicHub}'`,
  ].join(" && ");
}
