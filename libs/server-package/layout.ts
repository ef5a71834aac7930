// Where the server's package puts things. None of its paths is the agent's, so that one host can have both.
export const SERVER_PATHS = {
  /** SELinux lets a service start from /usr/libexec, so all that the unit starts is there. */
  node: "/usr/libexec/oakum-server/node",
  launcher: "/usr/libexec/oakum-server/oakum",
  prepare: "/usr/libexec/oakum-server/prepare",
  /** oakum's own files and its libraries, laid out as npm would install them. */
  program: "/usr/lib/oakum-server",
  unit: "/usr/lib/systemd/system/oakum-server.service",
  account: "/usr/lib/sysusers.d/oakum-server.conf",
  settings: "/etc/oakum-server/settings.env",
  /** This is root's default data folder, so root's commands find the server without being told. */
  data: "/var/lib/oakum",
  /** This is not root's cache folder, whose Debian images must keep their owners. */
  cache: "/var/cache/oakum-server",
} as const;

export const SERVER_UNIT = "oakum-server.service";

/** The account is not called `oakum`, because a person's or ssh's account of that name would get the master key. */
export const SERVER_ACCOUNT = "oakum-server";
