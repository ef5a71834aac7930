import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { collectValues, outputOption, projectOption } from "../../program/options.js";

const ENTRY = "the entry's name, as SECRET/KEY";

function commandOnSecretsFile(name: string) {
  return new Command(name)
    .option("--source <name>", "the GitSource that holds the secrets file (default: the project's only GitSource)")
    .addOption(
      new Option(
        "-f, --file <path>",
        "a secrets file in your checkout, instead of a source; this needs no server",
      ).conflicts("source"),
    )
    .addOption(projectOption());
}

function identityOption() {
  return new Option("-i, --identity <file>", "the file that holds your age key").env("OAKUM_AGE_KEY_FILE");
}

const setEntry = commandOnSecretsFile("set")
  .description("set one entry from standard input, and push the change")
  .argument("<entry>", ENTRY);

addExamples(setEntry, { "Store standard input as one entry": "oakum secret set db/password" });

const getEntry = commandOnSecretsFile("get")
  .description("decrypt one entry with your own key, and print it")
  .argument("<entry>", ENTRY)
  .addOption(identityOption());

addExamples(getEntry, { "Read an entry with your own key": "oakum secret get db/password -i age.key" });

const deleteEntry = commandOnSecretsFile("delete")
  .description("remove one entry, and push the change")
  .argument("<entry>", ENTRY);

addExamples(deleteEntry, { "Remove an entry": "oakum secret delete db/password" });

const listEntries = commandOnSecretsFile("list")
  .description("list the entries' names, and the recipients who can read them")
  .addOption(outputOption());

addExamples(listEntries, { "See the entries, and who can read them": "oakum secret list" });

const rekeyEntries = commandOnSecretsFile("rekey")
  .description("encrypt every entry again, for a changed list of recipients")
  .option("--add <recipient>", "an age recipient to add; can be repeated", collectValues)
  .option("--remove <recipient>", "an age recipient to remove; can be repeated", collectValues)
  .addOption(identityOption());

addExamples(rekeyEntries, { "Let a colleague read the entries": "oakum secret rekey --add AGE_RECIPIENT" });

export type SecretsFileOptions = OptionsOf<ReturnType<typeof commandOnSecretsFile>>;
export type GetEntryOptions = OptionsOf<typeof getEntry>;
export type ListEntriesOptions = OptionsOf<typeof listEntries>;
export type RekeyEntriesOptions = OptionsOf<typeof rekeyEntries>;

export const secretCommands = defineGroup("secret", "keep secrets in git, encrypted with age", {
  setEntry,
  getEntry,
  deleteEntry,
  listEntries,
  rekeyEntries,
});
