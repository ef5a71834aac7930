import type { Driver, DriverPlan, Step } from "../driver.js";
import type { KernelSystem } from "./settings.js";

const HOSTNAME_FILE = "/etc/hostname";
const HOSTS_FILE = "/etc/hosts";
const MARK = "# oakum";

/** Only the marked line is oakum's. It comes last, so that an administrator's own entry for the name wins. */
function withHostsLine(hosts: string, name: string): string {
  const names = new Set([name, name.replace(/\..*/, "")]);
  const line = `127.0.1.1 ${[...names].join(" ")} ${MARK}`;
  const lines = hosts === "" ? [] : hosts.replace(/\n$/, "").split("\n");
  if (lines.includes(line)) return hosts;
  return `${[...lines.filter((other) => !other.endsWith(` ${MARK}`)), line].join("\n")}\n`;
}

export function hostnameDriver({ kernel, files }: KernelSystem): Driver {
  const textOf = async (path: string): Promise<string> => (await files.read(path))?.toString() ?? "";
  const put = (path: string, content: string): Promise<void> =>
    files.write(path, { content, mode: 0o644, owner: "", group: "" });

  return {
    area: "hostname",
    async plan({ state: { hostname: wanted } }): Promise<DriverPlan> {
      if (wanted === "") return { steps: [] };
      const live = kernel.hostname();
      const stored = await textOf(HOSTNAME_FILE);
      const hosts = await textOf(HOSTS_FILE);
      const step: Step = {
        action: "set",
        target: wanted,
        detail: live === wanted ? `in ${HOSTNAME_FILE} and ${HOSTS_FILE}` : `from ${live}`,
        disruption: live === wanted ? undefined : (state) => state.hostname,
        async apply(): Promise<void> {
          // First, so that the new name resolves from the moment that it is set.
          await put(HOSTS_FILE, withHostsLine(await textOf(HOSTS_FILE), wanted));
          await put(HOSTNAME_FILE, `${wanted}\n`);
          if (live !== wanted) await kernel.setHostname(wanted);
        },
      };
      const settled = live === wanted && stored.trim() === wanted && withHostsLine(hosts, wanted) === hosts;
      return { steps: settled ? [] : [step], observed: { hostname: live }, watched: [HOSTNAME_FILE, HOSTS_FILE] };
    },
  };
}
