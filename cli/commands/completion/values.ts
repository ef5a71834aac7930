// What an argument or an option's value can be follows from its name, so that new commands need no entry here.
import type { Argument, Option } from "commander";
import { findKind, groupKinds, type Kind, kinds, publicKinds } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import type { Position } from "./position.js";
import type { NameQuery } from "./server-names.js";

/** Paths are left to the shell, which knows about `~` and quoting. */
export type Values = readonly string[] | "files" | "folders";

function pathsFor(placeholder: string): Values | undefined {
  if (/^(file|path)$/.test(placeholder)) return "files";
  return /^(dir|folder)$/.test(placeholder) ? "folders" : undefined;
}

async function ask(at: Position, query: Omit<NameQuery, "project">): Promise<string[]> {
  return (await import("./server-names.js")).namesOnServer({ ...query, project: at.values.get("project") ?? "" });
}

const namesOf = async (at: Position, kind: Kind | undefined): Promise<string[]> =>
  kind ? ask(at, { kinds: [kind] }) : [];

export async function optionValues(at: Position, option: Option): Promise<Values> {
  const placeholder = /[<[](\w+)/.exec(option.flags)?.[1] ?? "";
  const kind = option.name() === "profile" ? kinds.hostProfile : findKind(option.name());
  return option.argChoices ?? pathsFor(placeholder) ?? namesOf(at, kind);
}

export async function argumentValues(at: Position, argument: Argument): Promise<Values> {
  const { registeredArguments, parent } = at.command;
  const name = argument.name();
  const given = (wanted: string): string | undefined =>
    at.operands[registeredArguments.findIndex((each) => each.name() === wanted)];
  const fixed = argument.argChoices ?? pathsFor(name);
  if (fixed) return fixed;
  if (name === "service") return (await import("../../../libs/server/peers.js")).SERVICE_NAMES;
  if (name === "kind") {
    const namesOne = registeredArguments.some((each) => each.name() === "name" && each.required);
    return publicKinds.map((kind) => (namesOne ? kind.name : kind.plural).toLowerCase());
  }
  if (name === "group")
    return ask(at, { kinds: groupKinds, labelSelector: `${CLUSTER_LABEL}=${given("cluster")}`, label: GROUP_LABEL });
  const names = await namesOf(at, findKind(name === "name" ? (given("kind") ?? parent?.name() ?? "") : name));
  return argument.variadic ? names.filter((each) => !at.operands.includes(each)) : names;
}
