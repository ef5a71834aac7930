// Where the agent lives on a host, whether a package or a provider put it there.
export const AGENT_PATHS = {
  /** SELinux lets a service that starts from /usr/libexec run unconfined. Under /usr/lib it counts as a library. */
  node: "/usr/libexec/oakum-agent/node",
  /** Release 0.1.0 has its Node here. Later releases have a link, because a host can go back to that agent. */
  nodeLink: "/usr/lib/oakum-agent/node",
  /** The folder of the Nodes that upgrades have fetched. The drop-in below makes the unit start one of them. */
  fetchedNodes: "/usr/libexec/oakum-agent/fetched",
  nodeDropIn: "/etc/systemd/system/oakum-agent.service.d/10-fetched-node.conf",
  unit: "/usr/lib/systemd/system/oakum-agent.service",
  launcher: "/usr/lib/oakum-agent/launch.cjs",
  bundle: "/usr/lib/oakum-agent/agent.cjs",
  /** A link to the launcher, unless the server's package is installed too. Scripts therefore run the launcher. */
  command: "/usr/bin/oakum",
  settings: "/etc/oakum-agent/agent.json",
  /** The hub's CA. It exists only where apt uses the hub's mirror. */
  mirrorCa: "/etc/oakum-agent/ca.crt",
  state: "/var/lib/oakum-agent",
} as const;

/** The symbolic links that come with the agent, and their targets. */
export const AGENT_LINKS: Readonly<Record<string, string>> = {
  [AGENT_PATHS.command]: AGENT_PATHS.launcher,
  [AGENT_PATHS.nodeLink]: "../../libexec/oakum-agent/node",
};

export const AGENT_UNIT = "oakum-agent.service";

/** The content of the agent's settings file. */
export type AgentSettings = Readonly<{
  hub: string;
  publicHub: string;
  /** The token that a provider leaves for the agent's first start. */
  joinToken?: string;
  /** The URL of the hub's mirror. Only a host with no route out has it. */
  hubMirror?: string;
}>;

/** Node's arguments. The agent mostly waits, so a small heap, no compiler and no helper threads cost it nothing. */
export const AGENT_ARGUMENTS: readonly string[] = [
  "--max-semi-space-size=1",
  "--optimize-for-size",
  "--single-threaded",
  "--no-opt",
  "--no-sparkplug",
  AGENT_PATHS.launcher,
  "agent",
];

/**
 * Unless this variable fixes it, glibc raises the size from which it maps blocks of their own. It then never returns the
 * 14 MB that Node has used for parsing the agent.
 */
export const MMAP_THRESHOLD_VARIABLE = "MALLOC_MMAP_THRESHOLD_";

export const AGENT_UNIT_TEXT = `[Unit]
Description=Oakum node agent
After=network.target
ConditionPathExists=${AGENT_PATHS.settings}
StartLimitIntervalSec=0

[Service]
ExecStart=${AGENT_PATHS.node} ${AGENT_ARGUMENTS.join(" ")}
Environment=${MMAP_THRESHOLD_VARIABLE}=131072
ExecReload=kill -HUP $MAINPID
Restart=always
RestartSec=1
# A stop lets a running dpkg or rpm finish.
KillMode=mixed
TimeoutStopSec=5min

[Install]
WantedBy=multi-user.target
`;
