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

function requireFile({ metadata, spec }: Whole<GitSource>): void {
  if (spec.secrets === "")
    throw failedPrecondition("NO_SECRETS_FILE", `GitSource ${metadata.name} has no secrets file; set its spec.secrets`);
}

export async function readSecrets(
  context: ServiceContext,
  source: Whole<GitSource>,
  signal: AbortSignal,
): Promise<GitSecrets> {
  requireFile(source);
  const { branch, secrets: path } = source.spec;
  const text = await Repository.use(context, source, signal, async (repository) =>
    repository.readText(await repository.fetch(branch), path, MAX_APPLY_BYTES),
  );
  return new (await loadSecretsFile()).SecretsFile(path, text ?? "").contents;
}

/** Resolves to the commit that it has pushed. The edit is made anew on whatever the branch holds by then. */
export async function editSecrets(
  context: ServiceContext,
  source: Whole<GitSource>,
  edit: EditGitSecretsRequest["edit"],
  call: Call,
): Promise<string> {
  requireFile(source);
  const { branch, secrets: path } = source.spec;
  const { project } = source.metadata;
  const { SecretsFile, parseEntryName, recipientOf } = await loadSecretsFile();
  if (edit === undefined) throw invalidArgument("edit", "needs set, delete or rekey");
  // A recipient that is added can read every value.
  if (edit.$case === "rekey") call.rights.require(Role.ADMIN, project, "rekeying");
  const name = edit.$case === "rekey" ? "" : edit.$case === "set" ? edit.value.name : edit.value;
  const secret = edit.$case === "rekey" ? "" : parseEntryName(name).secret;
  if (edit.$case === "set" && gitSecretsOf(source).some((own) => own.name === secret))
    throw invalidArgument("set.name", `the source itself needs Secret ${secret}, so that cannot come from git`);
  const identities = await ageIdentitiesOf(context, source);
  const own = await recipientOf(identities);
  if (edit.$case === "rekey" && edit.value.remove.includes(own))
    throw invalidArgument("rekey.remove", "that is oakum's own recipient");

  async function edited(text = ""): Promise<string | undefined> {
    const file = new SecretsFile(path, text);
    if (edit?.$case === "delete") return file.delete(name) ? file.toString() : undefined;
    file.setRecipients([...file.recipients, own]);
    if (edit?.$case === "set") await file.set(name, edit.value.value);
    if (edit?.$case === "rekey") await file.rekey(identities, edit.value.add, edit.value.remove);
    return file.toString();
  }
  const subject = {
    set: `Set the secret ${name}`,
    delete: `Delete the secret ${name}`,
    rekey: "Encrypt the secrets again",
  }[edit.$case];
  const commit = await Repository.use(context, source, call.signal, async (repository) => {
    const message = `${subject}\n\nAsked for by ${call.actor}.`;
    return repository.push(
      { branch, tip: await repository.fetch(branch), path, message, maxBytes: MAX_APPLY_BYTES },
      edited,
    );
  });
  const events = [
    {
      subject: referenceTo(kinds.gitSource, source),
      reason: "SecretsEdited",
      message: `${subject}, in commit ${commit}`,
    },
  ];
  if (commit !== "") await requestRun(context.store, source.metadata, () => ({ events, actor: call.actor }));
  return commit;
}
