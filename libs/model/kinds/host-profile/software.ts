import { Presence, type ServiceSlot, type Software } from "../../../api/index.js";
import type { Field } from "../../manifest/field.js";
import { PACKAGE_SLOTS, SERVICE_SLOT_NAMES } from "../../profile/slots.js";
import { admitSecretKey } from "../../rules/files.js";
import { hostnameRules, swapRules } from "./areas/kernel.js";
import { admitStateAndVersion, checkPackageName } from "./areas/packages.js";

function checkServiceSlot(slot: ServiceSlot, field: Field): void {
  if (slot.package !== "") checkPackageName(slot.package, field.at("package"));
  if (slot.configSecret) admitSecretKey(slot.configSecret, field.at("configSecret"));

  const configCount = [slot.config, slot.configSecret].filter((config) => config !== undefined).length;
  if (configCount > 1) field.at("configSecret").report("a slot has config or configSecret, not both");
  else if (configCount > 0 && slot.state === Presence.ABSENT) field.report("an absent slot has no config; remove it");
}

/** Admits the slots of `software`, which are shorthands for entries of the other areas. */
export function admitSoftware(software: Software, field: Field): void {
  software.swap = swapRules.admit(software.swap, field.at("swap"));
  software.hostname = hostnameRules.admit(software.hostname, field.at("hostname"));

  for (const name of [...PACKAGE_SLOTS, ...SERVICE_SLOT_NAMES]) {
    const slot = software[name];
    if (slot) admitStateAndVersion(slot, field.at(name));
  }
  for (const name of SERVICE_SLOT_NAMES) {
    const slot = software[name];
    if (slot) checkServiceSlot(slot, field.at(name));
  }
}
