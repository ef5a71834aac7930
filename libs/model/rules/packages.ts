import { type PackageSlot, Presence, type Repository, UpdateScope, type Updates } from "../../api/index.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { AGENT_NAME, checkPath } from "./host-names.js";
import { admitWindow } from "./window.js";

/** A name, and perhaps an architecture. A dash at the end of either would make apt remove the package. */
const PACKAGE_NAME = /^([A-Za-z0-9][A-Za-z0-9+._-]{0,127})(?<!-)(?::([a-z][a-z0-9_-]{0,31})(?<!-))?$/;

export function checkPackageName(name: string, field: Field): void {
  const [, plain, architecture] = PACKAGE_NAME.exec(name) ?? [];
  if (plain === undefined) {
    const form = "use letters, digits and + . _ -, with :ARCHITECTURE after it if need be";
    field.report(`${quote(name)} is not a package name: ${form}, and put a version under version`);
  }
  if (architecture === "any") field.report(`name one architecture, or write ${plain} for the host's own`);
  if (plain === AGENT_NAME) field.report("the agent cannot manage its own package; set the Project's agentVersion");
}

/** The part that packages and slots share. */
export function admitVersioned(wanted: Pick<PackageSlot, "state" | "version">, field: Field): void {
  wanted.state = field.at("state").enumValue(wanted.state, Presence, Presence.PRESENT);
  wanted.version = wanted.version.replace(/^v(?=\d)/i, "");
  if (wanted.version === "") return;
  if (wanted.state === Presence.ABSENT) field.at("version").report("an absent package has no version; remove this");
  else if (!/^(\d+:)?\d[A-Za-z0-9.+~^_-]{0,127}$/.test(wanted.version)) {
    field.at("version").report(`${quote(wanted.version)} is not a version, such as 1.6.20 or 1.6.20-1`);
  }
}

/** apt and dnf both split their values at spaces and commas. */
const ONE_WORD = /^[\x21-\x7e]+$/;
const isWord = (text: string): boolean => ONE_WORD.test(text) && !/[,#"'\\]/.test(text);

export function checkRepositoryUrl(url: string, field: Field): void {
  if (/^\w+:\/\/[^/]*@/.test(url)) {
    field.report("must hold no password, as anyone on the host can read it; put that in a file from a Secret");
  } else if (!isWord(url) || !/^(https?:\/\/[^/]|file:\/)/.test(url)) {
    field.report(url ? `${quote(url)} is not an http, https or file URL with no spaces` : "is required");
  }
}

export function checkSigningKey(key: string, field: Field): void {
  if (!key.trimStart().startsWith("-----BEGIN PGP PUBLIC KEY BLOCK-----") || key.includes("PRIVATE KEY"))
    field.report("is not an armoured public key; give the output of gpg --armor --export");
}

function admitKeyUrl(repository: Repository, field: Field): void {
  const { keyUrl } = repository;
  const fingerprint = repository.keyFingerprint.replaceAll(" ", "").toUpperCase();
  repository.keyFingerprint = fingerprint;
  if (keyUrl !== "") checkRepositoryUrl(keyUrl, field.at("keyUrl"));
  if (fingerprint === "") {
    if (keyUrl.startsWith("http:")) field.at("keyFingerprint").report("is required for a key that comes over http");
  } else if (keyUrl === "") field.at("keyFingerprint").report("is only for keyUrl; remove this");
  else if (!/^[0-9A-F]{40}$/.test(fingerprint))
    field.at("keyFingerprint").report("is not 40 hexadecimal digits, as gpg --show-keys prints them");
}

export function admitRepository(name: string, repository: Repository, field: Field): void {
  const { url, suite, components, keyFile, key, keyUrl } = repository;
  if (!/^[a-z0-9][a-z0-9._-]{0,62}$/.test(name)) {
    field.report("a repository's name is up to 63 lower-case letters, digits, dots, dashes and underscores");
  }
  checkRepositoryUrl(url, field.at("url"));
  if (suite !== "" && !isWord(suite)) field.at("suite").report(`${quote(suite)} is not one word`);
  for (const [position, component] of components.entries()) {
    if (!isWord(component)) field.at("components", position).report(`${quote(component)} is not one word`);
  }
  const flat = suite === "" || suite.endsWith("/");
  if (flat && components.length > 0) field.at("components").report("a flat repository has none; give a suite");
  if (!flat && components.length === 0) field.at("components").report("is required with a suite, such as [main]");

  admitKeyUrl(repository, field);
  if ([keyFile, key, keyUrl].filter(Boolean).length !== 1) {
    field
      .at("keyFile")
      .report("a repository has keyFile or key or keyUrl, one of the three; oakum never trusts an unsigned one");
  } else if (keyFile !== "") {
    checkPath(keyFile, field.at("keyFile"));
    if (!isWord(keyFile)) field.at("keyFile").report("must have no spaces, commas or quotes");
  } else if (key !== "") checkSigningKey(key, field.at("key"));
}

export function admitUpdates(updates: Updates, field: Field): void {
  updates.scope = field.at("scope").enumValue(updates.scope, UpdateScope, UpdateScope.SECURITY);
  for (const [position, pattern] of updates.exclude.entries()) {
    if (/^[A-Za-z0-9+._*-]{1,128}$/.test(pattern) && pattern.split("*").length <= 4) continue;
    field.at("exclude", position).report(`${quote(pattern)} is not a package name, with * at most three times`);
  }
  updates.neverRestart = updates.neverRestart.map((pattern, position) => {
    if (!/^[A-Za-z0-9:@._*-]{1,128}$/.test(pattern) || pattern.split("*").length > 4) {
      field
        .at("neverRestart", position)
        .report(`${quote(pattern)} is not a service's name, with * at most three times`);
    }
    return pattern.replace(/\.service$/, "");
  });
  if (updates.window) admitWindow(updates.window, field.at("window"));
}
