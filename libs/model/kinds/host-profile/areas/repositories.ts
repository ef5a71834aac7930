import type { Repository } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { checkPath } from "../../../rules/host-names.js";
import { checkRepositoryUrl, checkSigningKey, isOneWord } from "../../../rules/packages.js";
import { type AreaRules, admitEntries, mergeEntries } from "../area-rules.js";

const REPOSITORY_NAME = /^[a-z0-9][a-z0-9._-]{0,62}$/;

function checkSuiteAndComponents({ suite, components }: Repository, field: Field): void {
  if (suite !== "" && !isOneWord(suite)) field.at("suite").report(`${quote(suite)} is not one word`);
  for (const [position, component] of components.entries()) {
    if (!isOneWord(component)) field.at("components", position).report(`${quote(component)} is not one word`);
  }

  const isFlat = suite === "" || suite.endsWith("/");
  if (isFlat && components.length > 0) field.at("components").report("a flat repository has none; give a suite");
  if (!isFlat && components.length === 0) field.at("components").report("is required with a suite, such as [main]");
}

function admitFingerprint({ keyFingerprint, keyUrl }: Repository, field: Field): string {
  const fingerprint = keyFingerprint.replaceAll(" ", "").toUpperCase();
  if (fingerprint === "") {
    if (keyUrl.startsWith("http:")) field.report("is required for a key that comes over http");
  } else if (keyUrl === "") {
    field.report("is only for keyUrl; remove this");
  } else if (!/^[0-9A-F]{40}$/.test(fingerprint)) {
    field.report("is not 40 hexadecimal digits, as gpg --show-keys prints them");
  }
  return fingerprint;
}

function checkKeySource({ keyFile, key, keyUrl }: Repository, field: Field): void {
  const keyFileField = field.at("keyFile");
  if ([keyFile, key, keyUrl].filter(Boolean).length !== 1) {
    keyFileField.report(
      "a repository has keyFile or key or keyUrl, one of the three; oakum never trusts an unsigned one",
    );
  } else if (keyFile !== "") {
    checkPath(keyFile, keyFileField);
    if (!isOneWord(keyFile)) keyFileField.report("must have no spaces, commas or quotes");
  } else if (key !== "") {
    checkSigningKey(key, field.at("key"));
  }
}

function admitRepository(name: string, repository: Repository, field: Field): void {
  if (!REPOSITORY_NAME.test(name)) {
    field.report("a repository's name is up to 63 lower-case letters, digits, dots, dashes and underscores");
  }
  checkRepositoryUrl(repository.url, field.at("url"));
  checkSuiteAndComponents(repository, field);

  if (repository.keyUrl !== "") checkRepositoryUrl(repository.keyUrl, field.at("keyUrl"));
  repository.keyFingerprint = admitFingerprint(repository, field.at("keyFingerprint"));
  checkKeySource(repository, field);
}

export const repositoryRules: AreaRules<Record<string, Repository>> = {
  admit: admitEntries(admitRepository),
  merge: mergeEntries("repository"),
};
