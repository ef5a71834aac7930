import type { HostProfileSpec } from "../../../../libs/api/index.js";
import type { ProfileArea } from "../../../../libs/api/profile-areas.js";
import type { HostArea } from "../drivers/area.js";
import { commandsArea } from "../drivers/commands/area.js";
import { directoriesArea } from "../drivers/directories/area.js";
import { downloadsArea } from "../drivers/downloads/area.js";
import { filesArea } from "../drivers/files/area.js";
import { firewallArea } from "../drivers/firewall/area.js";
import { hostnameArea, modulesArea, swapArea, sysctlsArea } from "../drivers/kernel/areas.js";
import { linksArea } from "../drivers/links/area.js";
import { packagesArea, repositoriesArea, updatesArea } from "../drivers/packages/areas.js";
import { debconfArea } from "../drivers/packages/debconf.js";
import { probesArea } from "../drivers/probes/area.js";
import { servicesArea } from "../drivers/services/area.js";
import { mountsArea } from "../drivers/units/mounts.js";
import { timersArea } from "../drivers/units/timers.js";
import { groupsArea, usersArea } from "../drivers/users/area.js";
import type { HostSystem } from "./host-system.js";

/** How the agent carries out each area of a profile. The drivers of a pipeline run in the order of this table. */
export const HOST_AREAS: { [Area in ProfileArea]: HostArea<HostProfileSpec[Area], HostSystem> } = {
  hostname: hostnameArea,
  swap: swapArea,
  repositories: repositoriesArea,
  debconf: debconfArea,
  packages: packagesArea,
  modules: modulesArea,
  sysctls: sysctlsArea,
  groups: groupsArea,
  users: usersArea,
  mounts: mountsArea,
  directories: directoriesArea,
  downloads: downloadsArea,
  files: filesArea,
  links: linksArea,
  commands: commandsArea,
  services: servicesArea,
  timers: timersArea,
  probes: probesArea,
  updates: updatesArea,
  firewall: firewallArea,
};

export const HOST_AREA_NAMES = Object.keys(HOST_AREAS) as ProfileArea[];
