// Decides by trying every combination whether a host can have the declared packages.
import { PINNABLE, UNPINNED } from "./packages.js";

const FOREIGN_LIB = PINNABLE.at(-1);

/** Whether these versions satisfy the dependencies and conflicts of the packages in packages.ts. */
function isConsistent(versions) {
  const has = (name) => versions[name] !== undefined;
  return [
    !has("app") || versions.app === versions["app-common"],
    !has("lib") || !has(FOREIGN_LIB) || versions.lib === versions[FOREIGN_LIB],
    !has("mta-a") || !has("mta-b"),
    !has("mailer") || has("mta-a") || has("mta-b"),
    !has("theirs") || has("plain"),
  ].every(Boolean);
}

/** Returns the versions that a package may end up with, where `undefined` stands for not installed. */
function choicesFor(name, { declared, installed, adminHolds, hasForeignArchitecture }) {
  const { state, version } = declared[name] ?? {};
  const present = installed[name]?.version;
  let choices = PINNABLE.includes(name) ? [undefined, "1.0-1", "2.0-1"] : [undefined, "1.0-1"];
  if (name === FOREIGN_LIB && !hasForeignArchitecture) choices = [undefined];
  // Nobody expects a mail server that no profile names to take the place of another.
  if (name === "mta-b" && !(name in declared)) choices = [present];
  if (adminHolds.includes(name)) choices = [present];

  if (state === "absent") return choices.filter((choice) => choice === undefined);
  if (version) return choices.filter((choice) => choice === `${version}-1`);
  if (name in declared || present) return choices.filter((choice) => choice !== undefined && choice >= (present ?? ""));
  return choices;
}

/**
 * Whether the declaration can be met with no undeclared removal or downgrade, and with every administrator's hold
 * kept.
 */
export function isSolvable(situation) {
  let combinations = [{ theirs: situation.installed.theirs?.version }];
  for (const name of [...PINNABLE, ...UNPINNED]) {
    const choices = choicesFor(name, situation);
    combinations = combinations.flatMap((others) => choices.map((choice) => ({ ...others, [name]: choice })));
  }
  return combinations.some(isConsistent);
}
