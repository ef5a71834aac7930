import { type Package, Presence } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { AGENT_NAME, admitUnits } from "../../../rules/host-names.js";
import { type AreaRules, admitEntries, mergeEntries } from "../area-rules.js";

/** A name, and perhaps an architecture. A dash at the end of either would make apt remove the package. */
const PACKAGE_NAME = /^([A-Za-z0-9][A-Za-z0-9+._-]{0,127})(?<!-)(?::([a-z][a-z0-9_-]{0,31})(?<!-))?$/;
const PACKAGE_VERSION = /^(\d+:)?\d[A-Za-z0-9.+~^_-]{0,127}$/;

export function checkPackageName(given: string, field: Field): void {
  const [, name, architecture] = PACKAGE_NAME.exec(given) ?? [];
  if (name === undefined) {
    const form = "use letters, digits and + . _ -, with :ARCHITECTURE after it if need be";
    field.report(`${quote(given)} is not a package name: ${form}, and put a version under version`);
  }
  if (architecture === "any") field.report(`name one architecture, or write ${name} for the host's own`);
  if (name === AGENT_NAME) field.report("the agent cannot manage its own package; set the Project's agentVersion");
}

/** Admits the two fields that packages and software slots have in common. */
export function admitStateAndVersion(wanted: Pick<Package, "state" | "version">, field: Field): void {
  wanted.state = field.at("state").enumValue(wanted.state, Presence, Presence.PRESENT);
  wanted.version = wanted.version.replace(/^v(?=\d)/i, "");
  if (wanted.version === "") return;

  if (wanted.state === Presence.ABSENT) {
    field.at("version").report("an absent package has no version; remove this");
  } else if (!PACKAGE_VERSION.test(wanted.version)) {
    field.at("version").report(`${quote(wanted.version)} is not a version, such as 1.6.20 or 1.6.20-1`);
  }
}

function admitPackage(name: string, wanted: Package, field: Field): void {
  checkPackageName(name, field);
  admitStateAndVersion(wanted, field);
  wanted.restart = admitUnits(wanted.restart, field.at("restart"));
}

export const packageRules: AreaRules<Record<string, Package>> = {
  admit: admitEntries(admitPackage),
  merge: mergeEntries("package"),
};
