// The shell scripts that dpkg and rpm run around the server's package. None of them deletes anything in the data folder.
import { AGENT_PATHS } from "../agent-package/layout.js";
import { ifSystemd, onlyOn } from "../agent-package/system-package.js";
import { SERVER_ACCOUNT, SERVER_PATHS, SERVER_UNIT } from "./layout.js";

const { data, settings } = SERVER_PATHS;

const CREATE_ACCOUNT = `systemd-sysusers ${SERVER_PATHS.account}`;

/** The service cannot know the addresses or the database of an installation that someone has started by hand. */
const ENABLE_UNLESS_FOREIGN = `if [ -e ${data}/client.yaml ] && [ "$(stat -L -c %U ${data})" != ${SERVER_ACCOUNT} ]; then
  echo "${data} already holds an installation, so ${SERVER_UNIT} has not been started."
  echo "Stop that oakum, put its settings into ${settings}, and run: systemctl enable --now ${SERVER_UNIT}"
else
  systemctl enable --quiet ${SERVER_UNIT}
fi`;

/** A server that does not start is reported, and fails no script, which would block the package manager. */
const RESTART = `if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  if systemctl is-enabled --quiet ${SERVER_UNIT} || systemctl is-active --quiet ${SERVER_UNIT}; then
    if systemctl restart ${SERVER_UNIT}; then
      echo "$(systemctl show --value --property=StatusText ${SERVER_UNIT}). Its settings are in ${settings}."
    else
      echo "oakum did not start. $(systemctl show --value --property=StatusText ${SERVER_UNIT})" >&2
    fi
  fi
fi`;

const STOP = ifSystemd(`systemctl stop ${SERVER_UNIT}`);
const RELOAD = ifSystemd("systemctl daemon-reload");

/** The account stays, because it owns the data. */
const FORGET = `rm -rf ${SERVER_PATHS.cache} /etc/systemd/system/multi-user.target.wants/${SERVER_UNIT}
[ ! -d ${data} ] || echo "${data} is kept, with oakum's database, master key and backups."`;

// The agent's package owns /usr/bin/oakum, in every release. The server's command can do all that the agent's does, so
// it takes that path while it is installed. dpkg has diversions for this. rpm has none, so there scripts set the link.
const divert = (action: string): string =>
  `dpkg-divert --quiet --package oakum-server --rename ${action} ${AGENT_PATHS.command}`;
const TAKE_COMMAND = `ln -sfn ${SERVER_PATHS.launcher} ${AGENT_PATHS.command}`;
const RETURN_COMMAND = `rm -f ${AGENT_PATHS.command}
[ ! -e ${AGENT_PATHS.launcher} ] || ln -s ${AGENT_PATHS.launcher} ${AGENT_PATHS.command}`;

export const DEB_SCRIPTS: Readonly<Record<string, string>> = {
  preinst: divert("--add"),
  // The second argument is the version that was installed before, if there was one.
  postinst: onlyOn("configure", `${CREATE_ACCOUNT}\nif [ -z "$2" ]; then\n${ENABLE_UNLESS_FOREIGN}\nfi\n${RESTART}`),
  prerm: onlyOn("remove", STOP),
  postrm: `case $1 in
remove | abort-install)
${divert("--remove")}
${RELOAD}
;;
purge)
${FORGET}
;;
esac`,
};

/** The first argument is the number of the package's versions that will be installed afterwards. */
export const RPM_SCRIPTS: Readonly<Record<string, string>> = {
  post: `${CREATE_ACCOUNT}\n${TAKE_COMMAND}\n${onlyOn("1", ENABLE_UNLESS_FOREIGN)}`,
  // Only now are the old version's files gone.
  posttrans: RESTART,
  preun: onlyOn("0", STOP),
  postun: onlyOn("0", `${RETURN_COMMAND}\n${FORGET}\n${RELOAD}`),
  "triggerin -- oakum-agent": TAKE_COMMAND,
  "triggerpostun -- oakum-agent": `[ ! -e ${SERVER_PATHS.launcher} ] || ${TAKE_COMMAND}`,
};
