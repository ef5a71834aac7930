import {
  ExternalSettings,
  Harvest,
  LibvirtSettings,
  LxdSettings,
  type Provider,
  type ProviderSpec,
} from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { isLabelValue } from "../../../api/labels.js";
import { durationMs } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import { STATIC } from "../../machine/spare-hosts.js";
import type { Field } from "../../manifest/field.js";
import { checkPath } from "../../rules/host-names.js";
import { ARCHITECTURES, checkProviderName } from "../../rules/machine.js";
import { checkImageServer, checkServerAddress } from "../../rules/servers.js";
import { admitExternal, admitLibvirt, admitLxd, admitSimulated, admitStatic } from "./settings.js";

/** The provisioner must have a driver for each. All but the first have settings under their own name. */
const PROVIDER_TYPES = ["local", "simulated", STATIC, "libvirt", "lxd", "external"] as const;
const DAY_MS = 86_400_000;

function admitImages({ type, images }: ProviderSpec, field: Field): void {
  if (images.length === 0 && ["libvirt", "lxd"].includes(type)) field.report("needs at least one, with its source");
  if (images.length > 0 && ["local", STATIC].includes(type))
    field.report(`mean nothing to the type ${type}; remove them`);
  for (const [at, image] of images.entries()) {
    image.architecture = field.at(at, "architecture").choose(image.architecture || "amd64", ARCHITECTURES);
    if (!isLabelValue(image.os)) field.at(at, "os").report(`${quote(image.os)} is not a system, such as debian-12`);
    if (image.source === "") field.at(at, "source").report("is required");
    else if (type === "libvirt") checkPath(image.source, field.at(at, "source"));
    else if (type === "lxd") checkProviderName(image.source, field.at(at, "source"));
    checkImageServer(image.server, field.at(at, "server"));
  }
}

function admitWorker(spec: ProviderSpec, field: Field): void {
  field.at("harvest").enumValue(spec.harvest, Harvest, Harvest.UNSPECIFIED);
  if (spec.maxParallel === 0 || (spec.maxParallel ?? 0) > 1_000)
    field.at("maxParallel").report("must be from 1 to 1000");
  for (const name of ["harvestAfter", "retryDelay", "callTimeout", "agentTimeout"] as const) {
    const ms = durationMs(spec[name]);
    if (spec[name] && (ms < 100 || ms > DAY_MS)) field.at(name).report("must be between 100ms and 24h");
  }
  if ((spec.hub === "") !== (spec.publicHub === "")) field.report("hub and publicHub go together; set both or neither");
  for (const name of ["hub", "publicHub"] as const) {
    if (spec[name] === "") continue;
    checkServerAddress(spec[name], field.at(name));
    if (["local", "simulated"].includes(spec.type))
      field.at(name).report(`a ${spec.type} host finds the hub by itself`);
  }
}

export function admitProvider({ spec }: Whole<Provider>, field: Field): void {
  spec.type = field.at("type").choose(spec.type, PROVIDER_TYPES);
  field.at("zones").requireDistinct(spec.zones);
  for (const [at, zone] of spec.zones.entries()) {
    if (zone === "" || !isLabelValue(zone))
      field.at("zones", at).report(`${quote(zone)} is not a zone: use letters, digits, dots, dashes and underscores`);
  }
  if (spec.type === STATIC && spec.zones.length > 0)
    field.at("zones").report("a static host's zone is its label zone; remove this");
  admitImages(spec, field.at("images"));
  admitWorker(spec, field);

  for (const type of PROVIDER_TYPES)
    if (type !== "local" && type !== spec.type && spec[type])
      field.at(type).report(`is only for the type ${type}; remove it`);
  const own = field.at(spec.type);
  if (spec.type === "simulated") admitSimulated(spec, own);
  if (spec.type === STATIC && spec.static) admitStatic(spec.static, own);
  if (spec.type === "libvirt") spec.libvirt ??= LibvirtSettings.create();
  if (spec.type === "lxd") spec.lxd ??= LxdSettings.create();
  if (spec.type === "external") spec.external ??= ExternalSettings.create();
  if (spec.type === "libvirt" && spec.libvirt) admitLibvirt(spec.libvirt, own);
  if (spec.type === "lxd" && spec.lxd) admitLxd(spec.lxd, own);
  if (spec.type === "external" && spec.external) admitExternal(spec.external, own);
}
