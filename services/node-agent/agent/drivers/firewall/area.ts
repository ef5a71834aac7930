import type { Firewall } from "../../../../../libs/api/index.js";
import type { HostArea } from "../area.js";
import type { FirewallSystem } from "./confirmed-rules.js";
import { firewallDriver } from "./firewall.js";
import { TABLE } from "./ruleset.js";

export const firewallArea: HostArea<Firewall | undefined, FirewallSystem> = {
  pipeline: "firewall",
  createDrivers: (system, probeHub) => [firewallDriver(system, probeHub)],
  onFailedTrial: "revert",
  baseline: "none",
  leftovers: (_declared, notes) => ({ "firewall table": notes.firewall ? [`${TABLE}, also loaded at boot`] : [] }),
};
