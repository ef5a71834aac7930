// The files that make the server a service of systemd.
import type { PackagedFile } from "../agent-package/system-package.js";
import { SERVER_ACCOUNT, SERVER_PATHS } from "./layout.js";

const UNIT = `[Unit]
Description=Oakum server
Wants=network-online.target
After=network-online.target postgresql.service
RequiresMountsFor=${SERVER_PATHS.data}
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
User=${SERVER_ACCOUNT}
Environment=OAKUM_CACHE_DIR=${SERVER_PATHS.cache}
EnvironmentFile=${SERVER_PATHS.settings}
ExecStartPre=+${SERVER_PATHS.prepare}
ExecStart=${SERVER_PATHS.launcher} up --data-dir ${SERVER_PATHS.data}
SyslogIdentifier=oakum-server
CacheDirectory=oakum-server
UMask=0077
# Each host keeps a connection open.
LimitNOFILE=524288
# A start may have to back the database up, or move it to a newer Postgres.
TimeoutStartSec=30min
Restart=always
RestartSec=5
# This status means a wrong setting, which another start would not mend.
RestartPreventExitStatus=2
# oakum stops its database itself, after the services.
KillMode=mixed

CapabilityBoundingSet=
LockPersonality=yes
NoNewPrivileges=yes
PrivateDevices=yes
PrivateTmp=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
# With "strict", backups would fail in any folder that the settings name and this unit does not.
ProtectSystem=full
RemoveIPC=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service

[Install]
WantedBy=multi-user.target
`;

const LAUNCHER = `#!/bin/sh
exec ${SERVER_PATHS.node} ${SERVER_PATHS.program}/dist/cli/main.js "$@"
`;

/** systemd's own StateDirectory would miss root's files inside the folder, and take the folder from a running oakum. */
const PREPARE = `#!/bin/sh
# Gives the data folder to the service's account, with what root has put there, such as a restored key.
set -eu
data=${SERVER_PATHS.data}
if [ -f $data/lock ]; then
  exec 9<$data/lock
  flock --nonblock 9 || { echo "error: another oakum is already running on $data; stop it" >&2; exit 1; }
fi
mkdir -p $data
chmod 0700 $data
# The folder "local" holds the root file systems of hosts, whose files must keep their owners.
find -H $data -xdev -path $data/local -prune -o ! -user ${SERVER_ACCOUNT} \\
  -exec chown --no-dereference ${SERVER_ACCOUNT}: {} +
# If the folder is a link to another disk, the line above has changed only the link.
chown ${SERVER_ACCOUNT}: $data
`;

const ACCOUNT = `u ${SERVER_ACCOUNT} - "Oakum server" ${SERVER_PATHS.data}\n`;

export const SERVICE_FILES: readonly PackagedFile[] = [
  { path: SERVER_PATHS.unit, content: UNIT, mode: 0o644 },
  { path: SERVER_PATHS.launcher, content: LAUNCHER, mode: 0o755 },
  { path: SERVER_PATHS.prepare, content: PREPARE, mode: 0o755 },
  { path: SERVER_PATHS.account, content: ACCOUNT, mode: 0o644 },
];

/** A change to this text makes dpkg ask every user who has edited the file what to do, so keep it as it is. */
export const DEFAULT_SETTINGS = `# The settings of oakum's server, one NAME=VALUE to a line. The manual's page "Settings" lists them all.
# After an edit, run: systemctl restart oakum-server

# Only this machine can reach oakum at first. To manage other hosts, listen on all addresses,
# give the name or address by which hosts reach this machine, and let them in on ports 7443 and 7444.
#OAKUM_LISTEN=0.0.0.0:7443
#OAKUM_ADVERTISE=oakum.example.com

# A Postgres server to use in place of the embedded database. Data moves there only by a backup and a restore.
#OAKUM_DATABASE_URL=postgres://oakum:PASSWORD@db.example.com/oakum

# Scheduled backups. Another folder must belong to the account ${SERVER_ACCOUNT}.
#OAKUM_BACKUP_EVERY=6h
#OAKUM_BACKUP_KEEP=28
#OAKUM_BACKUP_DIR=${SERVER_PATHS.data}/backups
`;
