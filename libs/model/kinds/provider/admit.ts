import { Harvest, type Provider, type ProviderSpec } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { isLabelValue } from "../../../api/labels.js";
import { isProviderType } from "../../../api/provider-types.js";
import { durationMs } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { capabilitiesOf, findProviderRules, PROVIDER_RULES } from "../../providers/index.js";
import { ARCHITECTURES } from "../../rules/machine.js";
import { checkImageServer, checkServerAddress } from "../../rules/servers.js";

const MAX_PARALLEL = 1_000;
const MIN_DURATION_MS = 100;
const MAX_DURATION_MS = 86_400_000;

function checkZones(spec: ProviderSpec, field: Field): void {
  field.requireDistinct(spec.zones);
  for (const [index, zone] of spec.zones.entries()) {
    if (zone === "" || !isLabelValue(zone)) {
      field.at(index).report(`${quote(zone)} is not a zone: use letters, digits, dots, dashes and underscores`);
    }
  }
  if (capabilitiesOf(spec).usesExistingHosts && spec.zones.length > 0) {
    field.report(`a ${spec.type} host's zone is its label zone; remove this`);
  }
}

function admitImages(spec: ProviderSpec, field: Field): void {
  const { type, images } = spec;
  const rules = findProviderRules(spec);
  if (rules?.images === "required" && images.length === 0) field.report("needs at least one, with its source");
  if (rules?.images === "refused" && images.length > 0) field.report(`mean nothing to the type ${type}; remove them`);

  for (const [index, image] of images.entries()) {
    const item = field.at(index);
    image.architecture = item.at("architecture").choose(image.architecture || "amd64", ARCHITECTURES);
    if (!isLabelValue(image.os)) item.at("os").report(`${quote(image.os)} is not a system, such as debian-12`);
    if (image.source === "") item.at("source").report("is required");
    else rules?.checkImageSource?.(image.source, item.at("source"));
    checkImageServer(image.server, item.at("server"));
  }
}

/** Checks the settings that say how the provisioner starts, retries and destroys instances. */
function checkWorkerSettings(spec: ProviderSpec, field: Field): void {
  field.at("harvest").enumValue(spec.harvest, Harvest, Harvest.UNSPECIFIED);
  if (spec.maxParallel === 0 || (spec.maxParallel ?? 0) > MAX_PARALLEL) {
    field.at("maxParallel").report(`must be from 1 to ${MAX_PARALLEL}`);
  }
  for (const name of ["harvestAfter", "retryDelay", "callTimeout", "agentTimeout"] as const) {
    if (spec[name] === undefined) continue;
    const ms = durationMs(spec[name]);
    if (ms < MIN_DURATION_MS || ms > MAX_DURATION_MS) field.at(name).report("must be between 100ms and 24h");
  }
}

function checkHubAddresses(spec: ProviderSpec, field: Field): void {
  if ((spec.hub === "") !== (spec.publicHub === "")) field.report("hub and publicHub go together; set both or neither");
  for (const name of ["hub", "publicHub"] as const) {
    if (spec[name] === "") continue;
    checkServerAddress(spec[name], field.at(name));
    if (capabilitiesOf(spec).findsHub) field.at(name).report(`a ${spec.type} host finds the hub by itself`);
  }
}

function refuseSettingsOfOtherTypes(spec: ProviderSpec, field: Field): void {
  for (const [name, value] of Object.entries(spec)) {
    if (isProviderType(name) && name !== spec.type && value !== undefined) {
      field.at(name).report(`is only for the type ${name}; remove it`);
    }
  }
}

/** Checks a Provider and fills in its defaults. What depends on its type is in `libs/model/providers`. */
export function admitProvider({ spec }: Whole<Provider>, field: Field): void {
  spec.type = field.at("type").choose(spec.type, Object.keys(PROVIDER_RULES));
  checkZones(spec, field.at("zones"));
  admitImages(spec, field.at("images"));
  checkWorkerSettings(spec, field);
  checkHubAddresses(spec, field);
  refuseSettingsOfOtherTypes(spec, field);
  findProviderRules(spec)?.admitSettings(spec, field.at(spec.type));
}
