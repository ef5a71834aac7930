import { readdirSync, readFileSync } from "node:fs";
import { tryRun } from "../../../libs/base/programs.js";
import { RUNTIME_SETTINGS } from "./places.js";

const FOLDER = "/etc/cni/net.d";

/** The first configuration by name, as containerd chooses it. */
export function podNetwork() {
  try {
    const [file] = readdirSync(FOLDER)
      .filter((name) => /\.(conf|conflist|json)$/.test(name))
      .sort();
    const network = JSON.parse(readFileSync(`${FOLDER}/${file}`, "utf8"));
    const { cniFolder } = JSON.parse(readFileSync(RUNTIME_SETTINGS, "utf8"));
    return { name: network.name, cniVersion: network.cniVersion, plugins: network.plugins ?? [network], cniFolder };
  } catch {
    return undefined;
  }
}

/** Runs the real plugins with `ADD` or `DEL`. Resolves to the last one's result. */
export async function callPlugins(command, { name, cniVersion, plugins, cniFolder }, id, prevResult) {
  const env = {
    ...{ CNI_COMMAND: command, CNI_CONTAINERID: id, CNI_NETNS: `/run/netns/${id}` },
    ...{ CNI_IFNAME: "eth0", CNI_PATH: cniFolder },
  };
  for (const plugin of command === "ADD" ? plugins : plugins.toReversed()) {
    const input = JSON.stringify({ ...plugin, name, cniVersion, prevResult });
    const { code, stdout, stderr } = await tryRun([`${cniFolder}/${plugin.type}`], { env, input });
    if (code !== 0) throw new Error(`the CNI plugin ${plugin.type} failed: ${stdout}${stderr}`);
    if (command === "ADD") prevResult = JSON.parse(stdout);
  }
  return prevResult;
}
