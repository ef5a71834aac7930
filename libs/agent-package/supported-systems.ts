// Checks that a system can run the agent. The check is a shell script, as it runs before there is a Node on the host.

const OLDEST = { debian: 11, ubuntu: 20, redHat: 8, glibc: "2.28" } as const;

export const SUPPORTED_SYSTEMS: string =
  `Debian ${OLDEST.debian}, Ubuntu ${OLDEST.ubuntu}.04, RHEL ${OLDEST.redHat}, their later releases and their ` +
  "relatives, on amd64 or arm64, with systemd, apt or dnf, and a writable /usr";

/**
 * Returns a script that exits with every cause on one line, unless the system is supported. It changes nothing, and
 * runs in any POSIX shell. Afterwards `$arch` and `$format` name the agent's package, and `needs_glibc VERSION` checks
 * for a later glibc.
 */
export function systemCheck({ needsSystemd = true }: Readonly<{ needsSystemd?: boolean }> = {}): string {
  const systemd = needsSystemd ? '[ -d /run/systemd/system ] || unfit "systemd does not run here"' : "";
  return `causes=
unfit() { causes="\${causes:+$causes; }$1"; }
os_field() { (ID= ID_LIKE= VERSION_ID= PRETTY_NAME=; [ ! -r /etc/os-release ] || . /etc/os-release; eval "echo \\"\\$$1\\""); }
refuse_if_unfit() {
  [ -n "$causes" ] || return 0
  name=$(os_field PRETTY_NAME)
  echo "error: this system, \${name:-$(uname -s)}, is not supported: $causes. The agent runs on ${SUPPORTED_SYSTEMS}" >&2
  exit 1
}
needs_glibc() {
  glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || { unfit "its C library is not glibc, but musl or another"; return; }
  glibc=\${glibc#* }
  [ "$(printf '%s\\n' "$1" "$glibc" | sort -V | head -n 1)" = "$1" ] || unfit "its glibc is $glibc, and the agent needs $1"
}

case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) unfit "its architecture is $(uname -m)" ;;
esac
[ "$(getconf LONG_BIT 2>/dev/null)" != 32 ] || unfit "its programs are 32-bit"
needs_glibc ${OLDEST.glibc}

case " $(os_field ID) $(os_field ID_LIKE) " in
  *" debian "* | *" ubuntu "*) format=deb manager=apt-get ;;
  *" rhel "* | *" fedora "* | *" centos "*) format=rpm manager=dnf ;;
  *) manager= ;;
esac
if [ -z "$manager" ]; then
  unfit "it belongs neither to Debian's family, with apt, nor to Red Hat's, with dnf"
elif ! command -v $manager >/dev/null; then
  unfit "it has no $manager"
fi

case $(os_field ID) in
  debian) oldest=${OLDEST.debian} ;;
  ubuntu) oldest=${OLDEST.ubuntu} ;;
  rhel | centos | rocky | almalinux | ol) oldest=${OLDEST.redHat} ;;
  *) oldest=0 ;;
esac
# A release that is still being made has no number.
major=$(os_field VERSION_ID | sed 's/[^0-9].*//')
[ "\${major:-$oldest}" -ge $oldest ] || unfit "its release is too old"

if [ -e /run/ostree-booted ]; then
  unfit "it is an immutable ostree system"
elif [ "$(id -u)" = 0 ] && [ ! -w /usr ]; then
  unfit "its /usr is read-only"
fi
${systemd}
refuse_if_unfit`;
}
