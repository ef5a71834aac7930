import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { collectValues, outputOption, parseDuration, projectOption } from "../../program/options.js";

const YEAR_MS = 365 * 86_400_000;

const createIdentity = new Command("create")
  .description("create an identity, and write its client.yaml, certificate and key")
  .argument("<name>", "the name to give the identity")
  .option(
    "--role <[project=]role>",
    "grant viewer, operator or admin, in the given project or else in --project; can be repeated",
    collectValues,
  )
  .option("--installation-admin", "make the identity an admin of the whole installation, instead of granting roles")
  .addOption(
    new Option("--ttl <duration>", "how long the identity is valid").argParser(parseDuration).default(YEAR_MS, "365d"),
  )
  .option("--dir <dir>", "a new folder for the identity's files (default: the identity's name)")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(createIdentity, {
  "Let Ann change one project, and read another":
    "oakum identity create ann --role shop=operator --role default=viewer",
  "Give a pipeline access for a month": "oakum identity create deploy --role operator --ttl 30d --dir deploy-keys",
});

const listIdentities = new Command("list")
  .description("list your own identity, and the identities that you may revoke")
  .addOption(outputOption());

addExamples(listIdentities, { "See who has access": "oakum identity list" });

const renewIdentity = new Command("renew").description(
  "replace your own key and certificate, and fetch the current CA certificates",
);

addExamples(renewIdentity, { "Move to a new CA": "oakum identity renew" });

const revokeIdentity = new Command("revoke")
  .description("revoke an identity, and close its open streams")
  .argument("<name>", "the identity's name");

addExamples(revokeIdentity, { "End Ann's access at once": "oakum identity revoke ann" });

const confirmIdentities = new Command("confirm")
  .description("reactivate identities that `oakum restore` has suspended")
  .argument("<name...>", "the identities' names");

addExamples(confirmIdentities, {
  "After a restore, give Ann and the pipeline access again": "oakum identity confirm ann deploy",
});

export type CreateIdentityOptions = OptionsOf<typeof createIdentity>;
export type ListIdentitiesOptions = OptionsOf<typeof listIdentities>;

export const identityCommands = defineGroup("identity", "manage who may call oakum", {
  createIdentity,
  listIdentities,
  renewIdentity,
  revokeIdentity,
  confirmIdentities,
});
