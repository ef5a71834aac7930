import { posix } from "node:path";
import type { GitSource, GitSourceSpec } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { DAY_MS, isDurationWithin, MINUTE_MS, SECOND_MS, toDuration } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { admitHostKey, checkCertificate } from "../../rules/servers.js";

/**
 * The forms of URL that are allowed. Git would read some other forms as programs to run, and a leading dash as an
 * option.
 */
const URL_FORMS = {
  path: /^(file:\/\/)?\/\P{Cc}*$/u,
  ssh: /^(ssh:\/\/(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?\/|(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|\/\/))[!-~]+$/i,
  https: /^https:\/\/(\w[\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?\/[!-~]*$/i,
};

/** Whether Git accepts the name for a branch, and cannot take it for an option. */
export function isBranchName(name: string): boolean {
  return /^[\p{L}\p{N}_][\p{L}\p{N}_./+-]{0,200}$/u.test(name) && !/\.\.|\/[./]|\.lock(\/|$)|[./]$/.test(name);
}

function admitPath(given: string, field: Field): string {
  const path = posix.normalize(given).replace(/(.)\/$/, "$1");
  if (/^\/|\p{Cc}|(^|\/)(\.\.|\.git)(\/|$)/iu.test(path)) {
    field.report(`${quote(given)} is not a path inside the repository`);
  }
  return path;
}

function admitSsh({ ssh }: GitSourceSpec, isRequired: boolean, field: Field): void {
  if (isRequired && !ssh?.key) field.at("key").report("is required: the name and key of a Secret's entry");
  if (isRequired && !ssh?.hostKeys.length) {
    field.at("hostKeys").report("needs the server's public key; ssh-keyscan prints it");
  }
  if (ssh === undefined) return;
  if (ssh.key) admitSecretKey(ssh.key, field.at("key"));
  ssh.hostKeys = ssh.hostKeys.map((key, index) => admitHostKey(key, field.at("hostKeys", index)));
}

function admitHttps({ https }: GitSourceSpec, field: Field): void {
  if (https === undefined) return;
  https.username ||= "oakum";
  if (!/^[!-9;-~]+$/.test(https.username)) field.at("username").report("cannot hold a colon or a space");
  if (https.token) admitSecretKey(https.token, field.at("token"));
  if (https.ca !== "") checkCertificate(https.ca, field.at("ca"));
}

function admitRemote(spec: GitSourceSpec, field: Field): void {
  const [form] = Object.entries(URL_FORMS).find(([, pattern]) => pattern.test(spec.url)) ?? [];
  if (form === undefined) {
    // The message does not quote the URL, as that may hold a password.
    const forms = "an absolute path, ssh://USER@HOST/PATH, USER@HOST:PATH or https://HOST/PATH";
    field.at("url").report(`must be ${forms}; a token goes in https.token`);
  } else {
    for (const name of ["ssh", "https"] as const) {
      if (spec[name] && form !== name) field.at(name).report(`is only for an ${name} URL; remove it`);
    }
  }
  admitSsh(spec, form === "ssh", field.at("ssh"));
  admitHttps(spec, field.at("https"));
}

/** Admits the path of a file that oakum writes. It may be none of the other paths, nor a folder above one. */
function admitOwnFile(given: string, otherPaths: readonly string[], field: Field): string {
  if (given === "") return given;
  const path = admitPath(given, field);
  if (path === "." || otherPaths.some((other) => `${other}/`.startsWith(`${path}/`))) {
    field.report("must be a file of its own; choose another path");
  }
  return path;
}

function admitCommitter(spec: GitSourceSpec, field: Field): void {
  spec.committer = { name: spec.committer?.name || "oakum", email: spec.committer?.email || "oakum@localhost" };
  for (const [name, text] of Object.entries(spec.committer)) {
    if (/[<>\p{Cc}]/u.test(text) || !/[\p{L}\p{N}]/u.test(text)) {
      field.at(name).report("needs a letter, and cannot hold < or >");
    }
  }
}

export function admitGitSource({ spec }: Whole<GitSource>, field: Field): void {
  admitRemote(spec, field);
  if (spec.restricted && spec.installationAdmin) {
    field.at("restricted").report("contradicts installationAdmin; remove one");
  }
  spec.branch ||= "main";
  if (!isBranchName(spec.branch)) field.at("branch").report(`${quote(spec.branch)} is not a branch's name`);

  spec.desired = admitPath(spec.desired || "desired", field.at("desired"));
  spec.current = admitOwnFile(spec.current, [spec.desired], field.at("current"));
  spec.secrets = admitOwnFile(spec.secrets, [spec.desired, spec.current], field.at("secrets"));

  spec.interval ??= toDuration(MINUTE_MS);
  if (!isDurationWithin(spec.interval, SECOND_MS, DAY_MS)) field.at("interval").report("must be between 1s and 24h");
  admitCommitter(spec, field.at("committer"));
  if (spec.webhookSecret) admitSecretKey(spec.webhookSecret, field.at("webhookSecret"));
  if (spec.ageKey) admitSecretKey(spec.ageKey, field.at("ageKey"));
}
