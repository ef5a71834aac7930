import { X509Certificate } from "node:crypto";
import type {
  InstanceSettings,
  KubernetesSources,
  Project,
  Proxy as ProxySettings,
  Registry,
} from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { isDurationWithin, MINUTE_MS } from "../../../api/units.js";
import { cloudConfigProblem } from "../../../backends/boot.js";
import { quote } from "../../../base/text.js";
import { CONTAINER_NETWORKING } from "../../machine/settings.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkOwnLabels } from "../../rules/metadata.js";
import { checkRepositoryUrl, checkSigningKey } from "../../rules/packages.js";
import { checkImageServer } from "../../rules/servers.js";
import { isWholeKey } from "../../rules/users.js";
import { checkHostValues, checkValues } from "../../rules/values.js";

/** The form of the version of a release of oakum. */
export const RELEASE_FORM = /^\d+\.\d+\.\d+(-[0-9A-Za-z.]{1,40})?$/;

function admitProxy({ url, password, noProxy }: ProxySettings, field: Field): void {
  // No message quotes the URL, as it may hold a password.
  const [match, user] = /^https?:\/\/([\w.%~-]+@)?([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?\/?$/.exec(url) ?? [];
  if (/^\w+:\/\/[^/]*:.*@/.test(url)) {
    field.at("url").report("must hold no password; name a Secret under password");
  } else if (match === undefined || !URL.canParse(url)) {
    field.at("url").report("is not a proxy's URL, such as http://proxy.example.com:3128");
  } else if (password && user === undefined) {
    field.at("url").report("needs a user for the password: http://USER@HOST:PORT");
  }

  if (password) admitSecretKey(password, field.at("password"));
  for (const [index, entry] of noProxy.entries()) {
    if (/^[\w.:/-]{1,253}$/.test(entry)) continue;
    field.at("noProxy", index).report(`${quote(entry)} is not one name, .domain, address or network`);
  }
}

function checkPackageMirror(url: string, field: Field): void {
  if (/^\w+:\/\/[^/]*@/.test(url)) {
    const remedy = "have cloudInitSecret write it to /etc/apt/auth.conf.d";
    field.report(`must hold no password, as anyone on the host can read it; ${remedy}`);
  } else if (!/^(https?:\/\/[!-~]+)?$/.test(url)) {
    field.report("must be an http or https URL");
  }
}

function admitInstances(settings: InstanceSettings, field: Field): void {
  const { sshKeys, cloudInit, cloudInitSecret, tags, packageMirror, containerNetworking, bondDelay } = settings;
  for (const [index, key] of sshKeys.entries()) {
    if (!isWholeKey(key) || /[\r\n]/.test(key)) field.at("sshKeys", index).report("is not one whole public key");
  }

  const problem = cloudConfigProblem(cloudInit);
  if (problem) field.at("cloudInit").report(`is not cloud-config: ${problem}`);
  if (cloudInitSecret) {
    if (cloudInit !== "") field.at("cloudInitSecret").report("give cloudInit or cloudInitSecret, not both");
    admitSecretKey(cloudInitSecret, field.at("cloudInitSecret"));
  }

  checkOwnLabels(tags, field.at("tags"));
  checkPackageMirror(packageMirror, field.at("packageMirror"));
  if (containerNetworking !== "") {
    settings.containerNetworking = field.at("containerNetworking").choose(containerNetworking, CONTAINER_NETWORKING);
  }
  if (!isDurationWithin(bondDelay, 0, 2 * MINUTE_MS)) field.at("bondDelay").report("must be from 0s to 2m");
  checkImageServer(settings.imageServer, field.at("imageServer"));
}

const REGISTRY_NAME = /^[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?(:\d{1,5})?$/;
const MIRROR_URL = /^https?:\/\/([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(\/[\w.~-]+)*$/;

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0 && !pem.includes("PRIVATE KEY");
  } catch {
    return false;
  }
}

function admitRegistry(name: string, registry: Registry, field: Field): void {
  if (!REGISTRY_NAME.test(name)) {
    field.report("a registry's name is as images spell it, such as docker.io or registry.example.com:5000");
  }
  registry.mirror = registry.mirror.replace(/\/$/, "");
  const { mirror, ca, username, password } = registry;
  // No message quotes the URL, as it may hold a password.
  if (mirror.includes("@")) {
    field.at("mirror").report("must hold no user or password; use username and password");
  } else if (mirror !== "" && !(MIRROR_URL.test(mirror) && URL.canParse(mirror))) {
    field.at("mirror").report("is not a registry's URL, such as https://mirror.example.com:5000");
  }
  if (ca !== "" && !isCertificate(ca)) field.at("ca").report("is not PEM certificates, with no private key");

  if (password) admitSecretKey(password, field.at("password"));
  if (password && username === "") field.at("username").report("is required with password");
  if (!password && username !== "") field.at("password").report("is required with username; name a Secret's entry");
  if (/[:\p{Cc}]/u.test(username)) field.at("username").report("must have no colon and no control characters");
}

function admitSources({ packages, registries }: KubernetesSources, field: Field): void {
  if (packages?.url) {
    checkRepositoryUrl(packages.url, field.at("packages", "url"));
    if (/\/core:|\?/.test(packages.url)) {
      field.at("packages", "url").report("must end before /core:/stable:, which oakum adds, and have no query");
    }
  }
  if (packages?.key) checkSigningKey(packages.key, field.at("packages", "key"));
  for (const [name, registry] of Object.entries(registries)) {
    admitRegistry(name, registry, field.at("registries", name));
  }
}

export function admitProject({ spec }: Whole<Project>, field: Field): void {
  checkValues(spec.values, field.at("values"));
  checkHostValues(spec.hostValues, field.at("hostValues"));
  if (spec.instances) admitInstances(spec.instances, field.at("instances"));
  if (spec.proxy) admitProxy(spec.proxy, field.at("proxy"));
  if (spec.kubernetes) admitSources(spec.kubernetes, field.at("kubernetes"));

  spec.agentVersion = spec.agentVersion.replace(/^v(?=\d)/i, "");
  if (spec.agentVersion !== "" && !RELEASE_FORM.test(spec.agentVersion)) {
    field.at("agentVersion").report(`${quote(spec.agentVersion)} is not a release of oakum, such as 0.1.0`);
  }
}
