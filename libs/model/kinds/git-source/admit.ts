import { posix } from "node:path";
import type { GitSource, GitSourceSpec } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { durationMs, toDuration } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { admitHostKey, checkCertificate } from "../../rules/servers.js";

/** Git reads other forms as programs to run, and a leading dash as an option. */
const URL_FORMS = {
  path: /^(file:\/\/)?\/\P{Cc}*$/u,
  ssh: /^(ssh:\/\/(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?\/|(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|\/\/))[!-~]+$/i,
  https: /^https:\/\/(\w[\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?\/[!-~]*$/i,
};

export function isBranchName(name: string): boolean {
  return /^[\p{L}\p{N}_][\p{L}\p{N}_./+-]{0,200}$/u.test(name) && !/\.\.|\/[./]|\.lock(\/|$)|[./]$/.test(name);
}

function admitPath(given: string, field: Field): string {
  const path = posix.normalize(given).replace(/(.)\/$/, "$1");
  if (/^\/|\p{Cc}|(^|\/)(\.\.|\.git)(\/|$)/iu.test(path))
    field.report(`${quote(given)} is not a path inside the repository`);
  return path;
}

function admitRemote({ url, ssh, https }: GitSourceSpec, field: Field): void {
  const [form] = Object.entries(URL_FORMS).find(([, pattern]) => pattern.test(url)) ?? [];
  // It is not quoted, as it may hold a password.
  if (form === undefined)
    field
      .at("url")
      .report(
        "must be an absolute path, ssh://USER@HOST/PATH, USER@HOST:PATH or https://HOST/PATH; a token goes in https.token",
      );
  else
    for (const [name, given] of Object.entries({ ssh, https }))
      if (given && form !== name) field.at(name).report(`is only for an ${name} URL; remove it`);
  if (form === "ssh" && !ssh?.key) field.at("ssh", "key").report("is required: the name and key of a Secret's entry");
  if (form === "ssh" && !ssh?.hostKeys.length)
    field.at("ssh", "hostKeys").report("needs the server's public key; ssh-keyscan prints it");
  if (ssh?.key) admitSecretKey(ssh.key, field.at("ssh", "key"));
  if (ssh) ssh.hostKeys = ssh.hostKeys.map((key, at) => admitHostKey(key, field.at("ssh", "hostKeys", at)));
  if (https === undefined) return;
  https.username ||= "oakum";
  if (!/^[!-9;-~]+$/.test(https.username)) field.at("https", "username").report("cannot hold a colon or a space");
  if (https.token) admitSecretKey(https.token, field.at("https", "token"));
  if (https.ca !== "") checkCertificate(https.ca, field.at("https", "ca"));
}

export function admitGitSource({ spec }: Whole<GitSource>, field: Field): void {
  admitRemote(spec, field);
  if (spec.restricted && spec.installationAdmin)
    field.at("restricted").report("contradicts installationAdmin; remove one");
  spec.branch ||= "main";
  if (!isBranchName(spec.branch)) field.at("branch").report(`${quote(spec.branch)} is not a branch's name`);
  spec.desired = admitPath(spec.desired || "desired", field.at("desired"));
  for (const name of ["current", "secrets"] as const) {
    if (spec[name] === "") continue;
    const path = admitPath(spec[name], field.at(name));
    const other = name === "secrets" ? spec.current : "";
    if (path === "." || [spec.desired, other].some((each) => `${each}/`.startsWith(`${path}/`)))
      field.at(name).report("must be a file of its own; choose another path");
    spec[name] = path;
  }
  spec.interval ??= toDuration(60_000);
  if (durationMs(spec.interval) < 1_000 || durationMs(spec.interval) > 86_400_000)
    field.at("interval").report("must be between 1s and 24h");
  spec.committer = { name: spec.committer?.name || "oakum", email: spec.committer?.email || "oakum@localhost" };
  for (const [name, text] of Object.entries(spec.committer))
    if (/[<>\p{Cc}]/u.test(text) || !/[\p{L}\p{N}]/u.test(text))
      field.at("committer", name).report("needs a letter, and cannot hold < or >");
  for (const name of ["webhookSecret", "ageKey"] as const) if (spec[name]) admitSecretKey(spec[name], field.at(name));
}
