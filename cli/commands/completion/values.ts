// The possible values of an argument or an option follow from its name, so a new command needs no entry here.

import type { Argument, Option } from "@commander-js/extra-typings";
import { findKind, groupKinds, type Kind, kinds, publicKinds } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import type { ParsedLine } from "./partial-line.js";
import type { NameQuery } from "./server-names.js";

/** Paths are left to the shell, which knows about `~` and quoting. */
export type PossibleValues = readonly string[] | "files" | "folders";

function pathTypeOf(placeholder: string): PossibleValues | undefined {
  if (placeholder === "file" || placeholder === "path") return "files";
  if (placeholder === "dir" || placeholder === "folder") return "folders";
  return undefined;
}

async function askServer(parsed: ParsedLine, query: Omit<NameQuery, "project">): Promise<string[]> {
  const { fetchNames } = await import("./server-names.js");
  return fetchNames({ ...query, project: parsed.optionValues.get("project") ?? "" });
}

async function namesOfKind(parsed: ParsedLine, kind: Kind | undefined): Promise<string[]> {
  return kind ? askServer(parsed, { kinds: [kind] }) : [];
}

/** Returns the word that has been typed for an earlier argument of the command. */
function typedArgument({ command, operands }: ParsedLine, name: string): string | undefined {
  const index = command.registeredArguments.findIndex((argument) => argument.name() === name);
  return operands[index];
}

/** A command that must be given one resource's name takes its kind in the singular. Other commands take the plural. */
function kindWords({ command }: ParsedLine): string[] {
  const needsName = command.registeredArguments.some((argument) => argument.name() === "name" && argument.required);
  return publicKinds.map((kind) => (needsName ? kind.name : kind.plural).toLowerCase());
}

function groupNames(parsed: ParsedLine): Promise<string[]> {
  const labelSelector = `${CLUSTER_LABEL}=${typedArgument(parsed, "cluster")}`;
  return askServer(parsed, { kinds: groupKinds, labelSelector, label: GROUP_LABEL });
}

/**
 * An argument is named after its kind, as `<cluster>` is. `<name>` takes its kind from `<kind>`, or from the parent
 * command.
 */
function kindNamedBy(parsed: ParsedLine, argument: Argument): Kind | undefined {
  if (argument.name() !== "name") return findKind(argument.name());
  return findKind(typedArgument(parsed, "kind") ?? parsed.command.parent?.name() ?? "");
}

export async function valuesOfOption(parsed: ParsedLine, option: Option): Promise<PossibleValues> {
  const placeholder = /[<[](\w+)/.exec(option.flags)?.[1] ?? "";
  const kind = option.name() === "profile" ? kinds.hostProfile : findKind(option.name());
  return option.argChoices ?? pathTypeOf(placeholder) ?? namesOfKind(parsed, kind);
}

export async function valuesOfArgument(parsed: ParsedLine, argument: Argument): Promise<PossibleValues> {
  const name = argument.name();
  const fixedValues = argument.argChoices ?? pathTypeOf(name);
  if (fixedValues) return fixedValues;
  if (name === "service") return (await import("../../../libs/server/peers.js")).SERVICE_NAMES;
  if (name === "kind") return kindWords(parsed);
  if (name === "group") return groupNames(parsed);

  const names = await namesOfKind(parsed, kindNamedBy(parsed, argument));
  return argument.variadic ? names.filter((candidate) => !parsed.operands.includes(candidate)) : names;
}
