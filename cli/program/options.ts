// Options and value parsers that several commands share. The return types of the option functions are left to
// inference, because they carry the flag's name and value type into each command's `OptionsOf`.

import { Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { parseDurationMs } from "../../libs/api/units.js";

/** Node's timers fire at once if they are given a longer delay. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const DEFAULT_TIMEOUT_MS = 600_000;
const MANIFEST_FILES = "a manifest file, a folder of manifests, or - for standard input; can be repeated";

/** Parses a duration such as `1h30m` into milliseconds. */
export function parseDuration(text: string): number {
  const durationMs = parseDurationMs(text);
  if (durationMs === undefined) throw new InvalidArgumentError("Write a duration, such as 90s or 1h30m.");
  return durationMs;
}

function parseTimeout(text: string): number {
  const timeoutMs = parseDuration(text);
  if (timeoutMs > MAX_TIMER_MS) throw new InvalidArgumentError("Write a duration of up to 24d.");
  return timeoutMs;
}

export function parsePositiveInteger(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Write a whole number of 1 or more.");
  return Number(text);
}

/** The parser for an option that can be repeated. It collects the values in a list. */
export function collectValues(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function optionalFilesOption(description = MANIFEST_FILES) {
  return new Option("-f, --file <path>", description).argParser(collectValues);
}

export function filesOption() {
  return optionalFilesOption().makeOptionMandatory();
}

export function outputOption() {
  return new Option("-o, --output <format>", "print the result in this format").choices(["json", "yaml"]);
}

export function projectOption() {
  return new Option("-p, --project <name>", "the project to work in").default("default");
}

export function timeoutOption(description = "how long --wait waits") {
  return new Option("--timeout <duration>", description).argParser(parseTimeout).default(DEFAULT_TIMEOUT_MS, "10m");
}

export function yesOption(description = "do not ask for confirmation") {
  return new Option("-y, --yes", description);
}

export function dataDirOption() {
  return new Option("--data-dir <dir>", "the folder for keys, client.yaml and local state (env: OAKUM_DATA_DIR)");
}

export function databaseOption() {
  return new Option("--database-url <url>", "the URL of a Postgres server").env("OAKUM_DATABASE_URL");
}

export function allowDestroyOption() {
  return new Option(
    "--allow-destroy",
    "allow the change to remove a group, or to replace machines that have volumes or use the InPlace strategy",
  );
}

/** Starts the definition of a command that runs services, with the options for their storage and addresses. */
export function serverCommand(name: string) {
  return new Command(name)
    .addOption(dataDirOption())
    .addOption(databaseOption())
    .addOption(
      new Option("--listen <host:port>", "the address on which the API listens; port 0 picks a free port")
        .env("OAKUM_LISTEN")
        .default("127.0.0.1:7443"),
    )
    .addOption(
      new Option(
        "--listen-public <host:port>",
        "the address on which the hub serves enrolment and packages (default: the port after that of --listen)",
      ).env("OAKUM_LISTEN_PUBLIC"),
    )
    .addOption(
      new Option("--advertise <name>", "the host name or address at which other machines reach this process").env(
        "OAKUM_ADVERTISE",
      ),
    );
}

/** Starts the definition of a command that builds a .deb or an .rpm. */
export function packageCommand(name: string) {
  return new Command(name)
    .argument("<file>", "the package file to write, ending in .deb or .rpm")
    .option(
      "--node <path>",
      "the Node program to include, which sets the architecture (default: the one running oakum)",
    );
}

/** Starts the definition of a command that changes one field of a stored Cluster. */
export function clusterEditCommand(name: string) {
  return new Command(name)
    .option("--plan", "show what the change would do, without making it")
    .option("--wait", "wait until oakum has done everything that it is allowed to do")
    .addOption(timeoutOption())
    .addOption(projectOption())
    .addOption(outputOption());
}
