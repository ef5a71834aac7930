import { deepEqual } from "fast-equals";
import { type Block, type File, type Line, Presence } from "../../../../api/index.js";
import type { Field } from "../../../manifest/field.js";
import { hasOnlyAttributes, isWholeFile } from "../../../profile/entries.js";
import { isPrivateMode } from "../../../profile/file-mode.js";
import { admitFile, isGiven } from "../../../rules/files.js";
import { admitUnits } from "../../../rules/host-names.js";
import { templateOf } from "../../../template/cache.js";
import {
  type AreaRulesWithSecrets,
  admitEntries,
  entryTemplates,
  mergeEntries,
  type TemplateField,
} from "../area-rules.js";
import { admitBlock, admitLine, checkEditText } from "./file-edits.js";

const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;

function checkOneKindOfText(file: File, field: Field): void {
  const wholes = (["content", "secret", "template", "base64"] as const).filter((name) => file[name] !== undefined);
  // Blocks and lines go together, so they count as one kind of text.
  const edit = (["blocks", "lines"] as const).find((name) => isGiven(file[name]));
  const kindsOfText = edit ? [...wholes, edit] : wholes;
  const [first, second] = kindsOfText;
  // The pair of content and secret has been reported with the rules that all files share.
  if (second && second !== "secret") field.at(second).report(`a file has ${first} or ${second}, not both`);

  if (!hasOnlyAttributes(file) || file.source !== undefined || file.templateSource !== undefined) return;
  const reactions = (["restart", "reload", "check"] as const).filter((name) => isGiven(file[name]));
  if (reactions.length > 0 || !(file.mode || file.owner || file.group)) {
    field.at("content").report('is required, or secret, template, source, blocks or lines; "" makes an empty file');
  }
}

function admitProfileFile(path: string, file: File, field: Field): void {
  if (file.template !== undefined && templateOf(file.template).mentions("secrets")) file.mode ||= "0600";
  admitFile(path, file, field);
  file.reload = admitUnits(file.reload, field.at("reload"));
  if (file.state === Presence.ABSENT) return;

  checkOneKindOfText(file, field);
  admitEntries(admitBlock)(file.blocks, field.at("blocks"));
  admitEntries(admitLine)(file.lines, field.at("lines"));
  if (file.base64 === undefined) return;
  file.base64 = file.base64.replace(/\s/g, "");
  if (!BASE64.test(file.base64) || file.base64.length % 4 !== 0) field.at("base64").report("is not whole base64 text");
}

/** Describes the template of a file, or of one of its blocks or lines. Rendering it gives that its `content`. */
function templateFieldOf(holder: File | Block | Line, file: File): TemplateField[] {
  if (holder.template === undefined) return [];
  const whyNoSecrets = isPrivateMode(file.mode)
    ? undefined
    : "every user could read the file; give it a mode such as 0600 or 0640";
  function store(text: string, usesSecret: boolean): void {
    holder.content = text;
    holder.template = undefined;
    if (usesSecret) file.usesSecret = true;
  }
  const field = { path: ["template"], text: holder.template, isAlwaysTemplate: true, whyNoSecrets, store };
  return ["blocks" in holder ? field : { ...field, check: (text, at) => checkEditText(text, holder, at) }];
}

function templateFieldsOf(file: File): TemplateField[] {
  const ofEdits = entryTemplates<Block | Line>((edit) => templateFieldOf(edit, file));
  const inEdits = (["blocks", "lines"] as const).flatMap((name) =>
    ofEdits(file[name]).map((field) => ({ ...field, path: [name, ...field.path] })),
  );
  return [...templateFieldOf(file, file), ...inEdits];
}

/** Whether a declaration leaves room for others, because it is about only some parts of the file. */
function isPartial(file: File): boolean {
  return file.state !== Presence.ABSENT && !isWholeFile(file);
}

function overrideFile(stronger: File, weaker: File): File {
  if (!isPartial(stronger) || weaker.state === Presence.ABSENT) return stronger;
  // A mode or an owner alone can be laid over a whole file, but blocks and lines cannot.
  if (isWholeFile(weaker) && !hasOnlyAttributes(stronger)) return stronger;
  const union = (name: "restart" | "reload" | "after"): string[] => [...new Set([...stronger[name], ...weaker[name]])];
  const usesSecret = stronger.usesSecret || weaker.usesSecret;
  const wouldShowSecret = (weaker.usesSecret || weaker.secret) && !isPrivateMode(stronger.mode);
  return {
    ...weaker,
    blocks: { ...weaker.blocks, ...stronger.blocks },
    lines: { ...weaker.lines, ...stronger.lines },
    mode: wouldShowSecret ? weaker.mode : stronger.mode || weaker.mode,
    owner: stronger.owner || weaker.owner,
    group: stronger.group || weaker.group,
    check: stronger.check.length > 0 ? stronger.check : weaker.check,
    restart: union("restart"),
    reload: union("reload"),
    after: union("after"),
    usesSecret,
  };
}

/** Two partial declarations agree if it makes no difference which of them overrides the other. */
function combinePartialFiles(first: File, second: File): File | undefined {
  const combined = overrideFile(first, second);
  const { blocks, lines, owner, group, check } = overrideFile(second, first);
  const hasOneMode = first.mode === "" || second.mode === "" || first.mode === second.mode;
  return hasOneMode && deepEqual(combined, { ...combined, blocks, lines, owner, group, check }) ? combined : undefined;
}

/**
 * A file with no mode agrees with the same file that has one. Release 0.1 stored the default mode, so without this
 * rule, applying one of two such profiles again would make it conflict with the other.
 */
function combineFiles(first: File, second: File): File | undefined {
  if (isPartial(first) && isPartial(second)) return combinePartialFiles(first, second);
  const mode = first.mode || second.mode;
  const combined = { ...first, mode };
  return deepEqual(combined, { ...second, mode: second.mode || mode }) ? combined : undefined;
}

export const fileRules: AreaRulesWithSecrets<Record<string, File>> = {
  admit: admitEntries(admitProfileFile),
  merge: mergeEntries("file", { combine: combineFiles, override: overrideFile }),
  templateFields: entryTemplates(templateFieldsOf),
  fillInSecrets(files, lookUp) {
    for (const file of Object.values(files)) {
      if (file.secret) file.content = lookUp(file.secret.name, file.secret.key);
    }
  },
};
