import type { Driver, DriverPlan, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";

const HOSTNAME_FILE = "/etc/hostname";
const HOSTS_FILE = "/etc/hosts";
const LINE_MARK = "# oakum";

/** Only the marked line is oakum's. It comes last, so that an administrator's own entry for the name wins. */
function withHostsLine(hosts: string, hostname: string): string {
  const shortName = hostname.replace(/\..*/, "");
  const names = [...new Set([hostname, shortName])];
  const ownLine = `127.0.1.1 ${names.join(" ")} ${LINE_MARK}`;
  const lines = hosts === "" ? [] : hosts.replace(/\n$/, "").split("\n");
  if (lines.includes(ownLine)) return hosts;

  const otherLines = lines.filter((line) => !line.endsWith(` ${LINE_MARK}`));
  return `${[...otherLines, ownLine].join("\n")}\n`;
}

/** Sets the host name in the running kernel, in /etc/hostname and in /etc/hosts. */
export function hostnameDriver({ kernel, files }: BaseSystem): Driver {
  async function readContent(path: string): Promise<string> {
    return (await files.read(path))?.toString() ?? "";
  }

  function writeContent(path: string, content: string): Promise<void> {
    return files.write(path, { content, mode: 0o644, owner: "", group: "" });
  }

  function setStep(wanted: string, current: string): Step {
    const isRename = current !== wanted;
    return {
      action: "set",
      target: wanted,
      detail: isRename ? `from ${current}` : `in ${HOSTNAME_FILE} and ${HOSTS_FILE}`,
      disruption: isRename ? (state) => state.hostname : undefined,
      async apply(): Promise<void> {
        // /etc/hosts is written first, so that the new name resolves from the moment that it is set.
        await writeContent(HOSTS_FILE, withHostsLine(await readContent(HOSTS_FILE), wanted));
        await writeContent(HOSTNAME_FILE, `${wanted}\n`);
        if (isRename) await kernel.setHostname(wanted);
      },
    };
  }

  return {
    area: "hostname",
    async plan({ state: { hostname: wanted } }): Promise<DriverPlan> {
      if (wanted === "") return { steps: [] };

      const current = kernel.hostname();
      const stored = await readContent(HOSTNAME_FILE);
      const hosts = await readContent(HOSTS_FILE);
      const isSet = current === wanted && stored.trim() === wanted && withHostsLine(hosts, wanted) === hosts;
      return {
        steps: isSet ? [] : [setStep(wanted, current)],
        observed: { hostname: current },
        watched: [HOSTNAME_FILE, HOSTS_FILE],
      };
    },
  };
}
