import {
  type HostProfile,
  type HostProfileSpec,
  Presence,
  ProfileMode,
  type Service,
  ServiceState,
  type Software,
  Swap,
} from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { mergeDeclared } from "../../profile/merge.js";
import { PACKAGE_SLOTS, SERVICE_SLOT_NAMES } from "../../profile/slots.js";
import { admitFile, admitSecretKey } from "../../rules/files.js";
import { admitFirewall } from "../../rules/firewall.js";
import { admitHostname, admitUnit, admitUnits } from "../../rules/host-names.js";
import { checkLabels } from "../../rules/metadata.js";
import { admitRepository, admitUpdates, admitVersioned, checkPackageName } from "../../rules/packages.js";
import { admitUser } from "../../rules/users.js";
import { admitProbe, checkTrialTimes } from "./probes.js";

function admitServices(spec: HostProfileSpec, field: Field): void {
  const services = new Map<string, Service>();
  for (const [name, { state }] of Object.entries(spec.services)) {
    const item = field.at(name);
    const unit = admitUnit(name, item);
    if (services.has(unit)) item.report(`${unit} and ${unit}.service are the same unit; remove one`);
    services.set(unit, { state: item.at("state").enumValue(state, ServiceState, ServiceState.RUNNING) });
  }
  spec.services = Object.fromEntries(services);
}

/** Names are stored with dots, where a slash stands for a dot inside a part, as in `net.ipv4.conf.eth0/100.rp_filter`. */
function storedSysctlName(given: string): string {
  if (/^[^.]*\//.test(given)) return given.replace(/[./]/g, (mark) => (mark === "." ? "/" : "."));
  // All that lies between `conf` and the last part can only be an interface's name.
  const [, group, device, setting] = /^(net\.\w+\.(?:conf|neigh))\.(.+)\.([^.]+)$/.exec(given) ?? [];
  return device === undefined ? given : `${group}.${device.replaceAll(".", "/")}.${setting}`;
}

function admitSysctls(spec: HostProfileSpec, field: Field): void {
  const sysctls = new Map<string, string>();
  for (const [given, value] of Object.entries(spec.sysctls)) {
    const name = storedSysctlName(given);
    if (!/^[a-z]+(\.[\w-]+(\/[\w-]+)*)+$/.test(name) || name.length > 255) {
      field.at(given).report(`${quote(given)} is not a sysctl's name, such as net.ipv4.ip_forward`);
    } else if (sysctls.has(name)) field.at(given).report(`${name} is given twice; remove one`);
    if (!/^[\x20-\x7e\t]{0,1024}$/.test(value) || value.trim().endsWith("\\")) {
      field.at(given).report("a sysctl's value is one line of plain text");
    }
    sysctls.set(name, value.trim().replace(/\s+/g, " "));
  }
  spec.sysctls = Object.fromEntries(sysctls);
}

function admitModules(spec: HostProfileSpec, field: Field): void {
  for (const [position, name] of spec.modules.entries()) {
    if (!/^\w[\w-]{0,54}$/.test(name)) field.at(position).report(`${quote(name)} is not a kernel module's name`);
  }
  // The kernel takes dashes and underscores as the same.
  spec.modules = [...new Set(spec.modules.map((name) => name.replaceAll("-", "_")))];
}

function admitSoftware(software: Software, field: Field): void {
  software.swap = field.at("swap").enumValue(software.swap, Swap, Swap.UNSPECIFIED);
  software.hostname = admitHostname(software.hostname, field.at("hostname"));
  for (const name of [...PACKAGE_SLOTS, ...SERVICE_SLOT_NAMES]) {
    const slot = software[name];
    if (slot) admitVersioned(slot, field.at(name));
  }
  for (const name of SERVICE_SLOT_NAMES) {
    const slot = software[name];
    const item = field.at(name);
    if (slot === undefined) continue;
    if (slot.package !== "") checkPackageName(slot.package, item.at("package"));
    if (slot.configSecret) admitSecretKey(slot.configSecret, item.at("configSecret"));
    const configs = [slot.config, slot.configSecret].filter((config) => config !== undefined).length;
    if (configs > 1) item.at("configSecret").report("a slot has config or configSecret, not both");
    else if (configs > 0 && slot.state === Presence.ABSENT) item.report("an absent slot has no config; remove it");
  }
}

export function admitHostProfile({ metadata, spec }: Whole<HostProfile>, field: Field): void {
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));
  for (const [name, repository] of Object.entries(spec.repositories)) {
    admitRepository(name, repository, field.at("repositories", name));
  }
  for (const [name, wanted] of Object.entries(spec.packages)) {
    const item = field.at("packages", name);
    checkPackageName(name, item);
    admitVersioned(wanted, item);
    wanted.restart = admitUnits(wanted.restart, item.at("restart"));
  }
  for (const [path, file] of Object.entries(spec.files)) admitFile(path, file, field.at("files", path));
  for (const [name, user] of Object.entries(spec.users)) admitUser(name, user, field.at("users", name));
  for (const [name, probe] of Object.entries(spec.probes)) admitProbe(name, probe, field.at("probes", name));
  checkTrialTimes(spec, field);
  admitServices(spec, field.at("services"));
  admitSysctls(spec, field.at("sysctls"));
  admitModules(spec, field.at("modules"));
  spec.swap = field.at("swap").enumValue(spec.swap, Swap, Swap.UNSPECIFIED);
  spec.hostname = admitHostname(spec.hostname, field.at("hostname"));
  spec.mode = field.at("mode").enumValue(spec.mode, ProfileMode, ProfileMode.ENFORCE);
  if (spec.maxUnavailable === 0)
    field.at("maxUnavailable").report("must be at least 1; to change nothing, use mode: observe");
  if (spec.updates) admitUpdates(spec.updates, field.at("updates"));
  if (spec.firewall) admitFirewall(spec.firewall, field.at("firewall"));
  if (spec.software === undefined) return;
  admitSoftware(spec.software, field.at("software"));
  for (const conflict of mergeDeclared([{ owner: metadata.name, spec }]).conflicts) {
    field.at("software").report(`${conflict}; declare it once`);
  }
}
