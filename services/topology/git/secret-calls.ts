// The calls behind `oakum secret`, which read and edit the encrypted secrets file in a source's repository.
import { type EditGitSecretsRequest, type GitSecrets, type GitSource, Role } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { gitSecretsOf } from "../../../libs/api/uses.js";
import { MAX_APPLY_BYTES } from "../../../libs/model/manifest/limits.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import { requestRun } from "../../../libs/server/git-requests.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { ageIdentitiesOf, loadSecretsFile } from "./age-key.js";
import { Repository } from "./repository.js";

type SecretsEdit = NonNullable<EditGitSecretsRequest["edit"]>;

function requireSecretsFile({ metadata, spec }: Whole<GitSource>): void {
  if (spec.secrets === "")
    throw failedPrecondition("NO_SECRETS_FILE", `GitSource ${metadata.name} has no secrets file; set its spec.secrets`);
}

export async function readSecrets(
  context: ServiceContext,
  source: Whole<GitSource>,
  signal: AbortSignal,
): Promise<GitSecrets> {
  requireSecretsFile(source);
  const { branch, secrets: path } = source.spec;
  const text = await Repository.use(context, source, signal, async (repository) =>
    repository.readText(await repository.fetch(branch), path, MAX_APPLY_BYTES),
  );
  const { SecretsFile } = await loadSecretsFile();
  return new SecretsFile(path, text ?? "").contents;
}

function commitSubjectOf(edit: SecretsEdit): string {
  switch (edit.$case) {
    case "set":
      return `Set the secret ${edit.value.name}`;
    case "delete":
      return `Delete the secret ${edit.value}`;
    case "rekey":
      return "Encrypt the secrets again";
  }
}

/** Throws if the edit is malformed, or if the caller may not make it. */
async function checkEdit(edit: SecretsEdit, source: Whole<GitSource>, call: Call): Promise<void> {
  if (edit.$case === "rekey") {
    // Rekeying can add a recipient, who can then read every value.
    call.rights.require(Role.ADMIN, source.metadata.project, "rekeying");
    return;
  }
  const { parseEntryName } = await loadSecretsFile();
  const { secret } = parseEntryName(edit.$case === "set" ? edit.value.name : edit.value);
  if (edit.$case === "set" && gitSecretsOf(source).some(({ name }) => name === secret))
    throw invalidArgument("set.name", `the source itself needs Secret ${secret}, so that cannot come from git`);
}

/**
 * Edits the secrets file and pushes it. If the branch moves meanwhile, the edit is made again on the newer file.
 * Returns the pushed commit, or an empty string if nothing had to change.
 */
export async function editSecrets(
  context: ServiceContext,
  source: Whole<GitSource>,
  edit: SecretsEdit | undefined,
  call: Call,
): Promise<string> {
  requireSecretsFile(source);
  if (edit === undefined) throw invalidArgument("edit", "needs set, delete or rekey");
  await checkEdit(edit, source, call);

  const { branch, secrets: path } = source.spec;
  const { SecretsFile, recipientOf } = await loadSecretsFile();
  const identities = await ageIdentitiesOf(context, source);
  const ownRecipient = await recipientOf(identities);
  if (edit.$case === "rekey" && edit.value.remove.includes(ownRecipient))
    throw invalidArgument("rekey.remove", "that is oakum's own recipient");

  const applyEdit = async (text = ""): Promise<string | undefined> => {
    const file = new SecretsFile(path, text);
    if (edit.$case === "delete") {
      const existed = file.delete(edit.value);
      return existed ? file.toString() : undefined;
    }
    file.setRecipients([...file.recipients, ownRecipient]);
    if (edit.$case === "set") await file.set(edit.value.name, edit.value.value);
    else await file.rekey(identities, edit.value.add, edit.value.remove);
    return file.toString();
  };
  const summary = commitSubjectOf(edit);
  const commit = await Repository.use(context, source, call.signal, async (repository) => {
    const tip = await repository.fetch(branch);
    const message = `${summary}\n\nAsked for by ${call.actor}.`;
    return repository.push({ branch, tip, path, message, maxBytes: MAX_APPLY_BYTES }, applyEdit);
  });
  if (commit === "") return commit;

  const event = {
    subject: referenceTo(kinds.gitSource, source),
    reason: "SecretsEdited",
    message: `${summary}, in commit ${commit}`,
  };
  await requestRun(context.store, source.metadata, () => ({ events: [event], actor: call.actor }));
  return commit;
}
