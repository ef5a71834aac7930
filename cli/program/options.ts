import { InvalidArgumentError, Option } from "commander";
import { parseDurationMs } from "../../libs/api/units.js";

export function duration(text: string): number {
  const ms = parseDurationMs(text);
  if (ms === undefined) throw new InvalidArgumentError("Write a duration, such as 90s or 1h30m.");
  return ms;
}

function timerDuration(text: string): number {
  if (duration(text) > 2 ** 31 - 1) throw new InvalidArgumentError("Write a duration of up to 24d.");
  return duration(text);
}

export function positive(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Write a whole number of 1 or more.");
  return Number(text);
}

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const files = (description = "a manifest, a folder of them, or - for standard input; can be repeated"): Option =>
  new Option("-f, --file <path>", description).argParser(repeated).makeOptionMandatory();
export const output = (): Option => new Option("-o, --output <format>", "print for programs").choices(["json", "yaml"]);
export const project = (): Option => new Option("-p, --project <name>", "the project").default("default");
export const timeout = (description = "how long --wait waits"): Option =>
  new Option("--timeout <duration>", description).argParser(timerDuration).default(600_000, "10m");
export const dataDir = (): Option =>
  new Option("--data-dir <dir>", "holds keys, client.yaml and local state (env: OAKUM_DATA_DIR)");
export const database = (): Option => new Option("--database-url <url>", "a Postgres server").env("OAKUM_DATABASE_URL");
export const allowDestroy = (): Option =>
  new Option("--allow-destroy", "confirm removing a group, or replacing machines that have volumes or are InPlace");
