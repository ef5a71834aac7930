import type { HostProfileSpec } from "../../../../api/index.js";
import type { FieldWithSecrets, ProfileArea } from "../../../../api/profile-areas.js";
import type { AreaRules, AreaRulesWithSecrets } from "../area-rules.js";
import { debconfRules } from "./debconf.js";
import { downloadRules } from "./downloads.js";
import { fileRules } from "./files.js";
import { firewallRules } from "./firewall.js";
import { hostnameRules, moduleRules, swapRules, sysctlRules } from "./kernel.js";
import { packageRules } from "./packages.js";
import { directoryRules, linkRules, mountRules } from "./paths.js";
import { probeRules } from "./probes.js";
import { commandRules, timerRules } from "./programs.js";
import { repositoryRules } from "./repositories.js";
import { serviceRules } from "./services.js";
import { updateRules } from "./updates.js";
import { groupRules, userRules } from "./users.js";

export type RulesByArea = { [Area in ProfileArea]: AreaRules<HostProfileSpec[Area]> };
export type AreaWithSecrets = ProfileArea & FieldWithSecrets;
export type RulesByAreaWithSecrets = { [Area in AreaWithSecrets]: AreaRulesWithSecrets<HostProfileSpec[Area]> };

/** How the server validates and merges each area of a profile. Problems are reported in this order. */
export const AREA_RULES: RulesByArea & RulesByAreaWithSecrets = {
  repositories: repositoryRules,
  debconf: debconfRules,
  packages: packageRules,
  mounts: mountRules,
  directories: directoryRules,
  downloads: downloadRules,
  files: fileRules,
  links: linkRules,
  groups: groupRules,
  users: userRules,
  commands: commandRules,
  timers: timerRules,
  probes: probeRules,
  services: serviceRules,
  sysctls: sysctlRules,
  modules: moduleRules,
  swap: swapRules,
  hostname: hostnameRules,
  updates: updateRules,
  firewall: firewallRules,
};

export const PROFILE_AREAS = Object.keys(AREA_RULES) as ProfileArea[];
