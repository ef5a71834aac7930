import { hostname } from "node:os";
import { Assignment, type Change } from "../../../libs/api/index.js";
import { isKind, kinds } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { codeOf, UsageError } from "../../../libs/base/errors.js";
import { sortedByName } from "../../../libs/base/order.js";
import { release } from "../../../libs/base/package-files.js";
import { count } from "../../../libs/base/text.js";
import { readHostManifest } from "../../../libs/model/admission/read-host-manifest.js";
import { fillInSecrets, mergeDeclared } from "../../../libs/model/kinds/host-profile/merge.js";
import { readSources } from "../../../libs/model/manifest/files.js";
import { defaultTrialTimes, longestTrialTimes } from "../../../libs/model/profile/trial-times.js";
import { goalOf } from "../../../services/node-agent/agent/drivers/driver.js";
import { convergeOnce } from "../../../services/node-agent/agent/one-run.js";
import { ownFolder, prepareOwnFolder, withOwnHost } from "../../../services/node-agent/agent/own-host.js";
import { preview } from "../../../services/node-agent/agent/system/preview.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import type { FileOptions } from "../../client/manifests.js";
import { requireResources } from "../../client/require-resources.js";
import { TimeoutError } from "../../failure.js";
import { showChanges } from "../../output/changes.js";
import type { OutputOptions } from "../../output/formats.js";
import { tell, warn } from "../../output/terminal.js";

/** All profiles in the files, whatever they select. Together they are everything that the host should have from oakum. */
async function assignmentFrom(options: FileOptions): Promise<Assignment> {
  const sources = await readSources(options.file);
  const { entries } = requireResources(await readHostManifest(sources), sources);
  const profiles = sortedByName(entries.flatMap((entry) => (isKind(entry, kinds.hostProfile) ? entry.resource : [])));
  const secrets = entries.flatMap((entry) => (isKind(entry, kinds.secret) ? entry.resource : []));
  if (profiles.length === 0) throw new UsageError("the files declare no HostProfile");
  if (new Set(profiles.map(({ metadata }) => metadata.project)).size > 1) {
    throw new UsageError("the profiles are in several projects, and a host is in one; give those of one project");
  }

  const { state, conflicts } = mergeDeclared(profiles.map(({ metadata, spec }) => ({ owner: metadata.name, spec })));
  if (conflicts.length > 0) throw new UsageError(`${conflicts.join("; ")}; change one`);
  const project = profiles[0]?.metadata.project;
  fillInSecrets(state, (name, key) => {
    const secret = secrets.find(({ metadata }) => metadata.name === name && metadata.project === project);
    return entryOf(secret?.spec.data ?? {}, key) ?? "";
  });
  for (const [name, { fromCluster, fromSelector }] of Object.entries(state.firewall?.allow ?? {})) {
    if (fromCluster || fromSelector)
      warn([`with no server no other host is known, so the rule ${name} lets none of them in`]);
  }
  const times = longestTrialTimes(
    profiles.map(({ spec }) => spec),
    defaultTrialTimes(),
  );
  return Assignment.fromPartial({ state, stateId: "local", ...times });
}

function onThisHost(changes: readonly Change[]): Change[] {
  return changes.map((change) => ({ ...change, kind: "Host", name: hostname() }));
}

export async function hostPlan(options: FileOptions & OutputOptions): Promise<void> {
  const goal = goalOf(await assignmentFrom(options));
  if (process.platform !== "linux")
    throw new Error("only a Linux machine can be a host; `oakum validate` checks the files");
  const system = await realSystem(ownFolder.path, release()).catch((cause: unknown) => {
    throw codeOf(cause) === "EACCES"
      ? new Error("only root can see what oakum has done on this host; use sudo")
      : cause;
  });
  const { changes, warnings } = await preview(system, goal);
  warn(warnings);
  showChanges(onThisHost(changes), options);
}

export async function hostApply(options: FileOptions & OutputOptions & Readonly<{ timeout: number }>): Promise<void> {
  const assignment = await assignmentFrom(options);
  await prepareOwnFolder();
  const identity = await ownFolder.identity();
  if (identity) {
    throw new UsageError(
      `this machine is enrolled as ${identity.host}, so its agent would undo this; use \`oakum apply\``,
    );
  }
  let lastWait = "";
  const observer = {
    done: ({ action, area, target }: Change): void => tell(`${action} ${area} ${target}`),
    waiting({ message }: Readonly<{ message: string }>): void {
      if (message !== lastWait) tell(message);
      lastWait = message;
    },
  };
  const deadline = AbortSignal.timeout(options.timeout);
  const { changes, pending, problems, warnings } = await withOwnHost(async (system) => {
    const earlier = await ownFolder.permitted();
    const before = earlier && Assignment.fromPartial({ state: earlier });
    const result = await convergeOnce(system, { assignment, before }, observer, deadline);
    const isReached = result.problems.length + result.pending.length === 0;
    if (isReached) await ownFolder.keepPermitted(goalOf(assignment).state);
    return result;
  });
  warn([
    ...warnings,
    ...pending.map(({ action, area, target }) => `only observed, so not done: ${action} ${area} ${target}`),
  ]);
  showChanges(onThisHost(changes), options);
  if (problems.length === 0) return;
  const lines = problems.map(({ area, target, message }) => `\n  ${area} ${target}: ${message}`);
  const message = `${count(problems.length, "thing")} could not be done${lines.join("")}`;
  throw deadline.aborted ? new TimeoutError(message) : new Error(message);
}
