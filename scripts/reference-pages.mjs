// Turns protobuf descriptors into Markdown.
import { getOption, ScalarType } from "@bufbuild/protobuf";
import { nestedTypes } from "@bufbuild/protobuf/reflect";

const NOTICE = "<!-- Generated from proto/ by `npm run format`. Do not edit. -->";

const packageOf = (type) => type.file.proto.package;
const shortName = (type) => type.typeName.slice(packageOf(type).length + 1);
const byName = (a, b) => (a.typeName < b.typeName ? -1 : 1);

/** The field numbers and indexes by which descriptor.proto's SourceCodeInfo finds a declaration. */
function sourcePath({ kind, parent, file, proto }) {
  const holder = parent?.proto ?? file.proto;
  const [number, list] = {
    service: [6, holder.service],
    rpc: [2, holder.method],
    message: parent ? [3, holder.nestedType] : [4, holder.messageType],
    field: [2, holder.field],
    oneof: [8, holder.oneofDecl],
    enum: [parent ? 4 : 5, holder.enumType],
    enum_value: [2, holder.value],
    extension: [parent ? 6 : 7, holder.extension],
  }[kind];
  return [...(parent ? sourcePath(parent) : []), number, list.indexOf(proto)];
}

/** Outside code spans, a comment's `<name>` or `*` would be read as markup. */
const escapeMarkup = (text) => text.replace(/(`[^`]*`)|[<*[]/g, (sign, code) => code ?? `\\${sign}`);

function commentOf(declaration) {
  const wanted = sourcePath(declaration).join();
  const { location } = (declaration.file ?? declaration.parent.file).proto.sourceCodeInfo;
  const paragraphs = location.find(({ path }) => path.join() === wanted).leadingComments.split(/\n\s*\n/);
  return paragraphs.map((text) => escapeMarkup(text.trim().replace(/\s+/g, " "))).join("\n\n");
}

/** Columns are not padded, so that one longer comment changes one line. */
function table(headings, rows) {
  const line = (cells) =>
    `| ${cells.map((cell) => `${cell}`.replaceAll("|", "\\|").replace(/\n+/g, " ")).join(" | ")} |`;
  return rows.length === 0 ? "" : [headings, headings.map(() => "---"), ...rows].map(line).join("\n");
}

function link(type, fromPackage) {
  if (!type.typeName.startsWith("oakum.")) return `\`${type.typeName}\``;
  const page = packageOf(type) === fromPackage ? "" : `${packageOf(type)}.md`;
  return `[${shortName(type)}](${page}#${shortName(type).replaceAll(".", "").toLowerCase()})`;
}

function typeOf(field, fromPackage) {
  const scalar = (type) => ScalarType[type].toLowerCase();
  const named = field.message ?? field.enum;
  const element = named ? link(named, fromPackage) : scalar(field.scalar);
  if (field.fieldKind === "map") return `map of ${scalar(field.mapKey)} to ${element}`;
  if (field.fieldKind === "list") return `repeated ${element}`;
  return field.proto.proto3Optional ? `optional ${element}` : element;
}

function serviceBody(service) {
  const side = (type, streams) => `${streams ? "stream " : ""}${link(type, packageOf(service))}`;
  const rows = service.methods.map((method) => [
    `\`${method.name}\``,
    side(method.input, method.proto.clientStreaming),
    side(method.output, method.proto.serverStreaming),
    commentOf(method),
  ]);
  return [table(["Method", "Request", "Response", "Description"], rows)];
}

function messageBody(message, outputOnly) {
  const rows = message.fields.map((field) => [
    `\`${field.name}\``,
    field.number,
    typeOf(field, packageOf(message)),
    [field.deprecated && "_Deprecated._", getOption(field, outputOnly) && "_Output only._", commentOf(field)]
      .filter(Boolean)
      .join(" "),
  ]);
  const choices = message.oneofs.map(
    (oneof) =>
      `Oneof \`${oneof.name}\` (${oneof.fields.map(({ name }) => `\`${name}\``).join(", ")}): ${commentOf(oneof)}`,
  );
  return [table(["Field", "No.", "Type", "Description"], rows), ...choices];
}

function enumBody({ values }) {
  const rows = values.map((value) => [`\`${value.name}\``, value.number, commentOf(value)]);
  return [table(["Value", "No.", "Description"], rows)];
}

function optionsTable(extensions, name) {
  const rows = extensions.map((option) => [
    `\`${option.name}\``,
    link(option.extendee, name),
    typeOf(option, name),
    commentOf(option),
  ]);
  return table(["Option", "Extends", "Type", "Description"], rows);
}

const page = (...blocks) => `${[NOTICE, ...blocks.flat()].filter(Boolean).join("\n\n")}\n`;

function packagePage(name, types, outputOnly) {
  const all = (kind) => types.filter((type) => type.kind === kind);
  const section = (title, blocks) => (blocks.some(Boolean) ? [`## ${title}`, ...blocks] : []);
  const entries = (kind, body) =>
    all(kind).flatMap((type) => [
      `### ${shortName(type)}`,
      `${commentOf(type)} ([source](../../../proto/${type.file.proto.name}))`,
      ...body(type, outputOnly),
    ]);
  return page(
    `# ${name}`,
    section("Services", entries("service", serviceBody)),
    section("Messages", entries("message", messageBody)),
    section("Enums", entries("enum", enumBody)),
    section("Custom options", [optionsTable(all("extension"), name)]),
  );
}

/** By file name: a page for each of oakum's packages, and their index. */
export function referencePages(registry) {
  const files = [...registry.files].filter(({ proto }) => proto.package.startsWith("oakum."));
  const types = files.flatMap((file) => [...nestedTypes(file)]).sort(byName);
  const packages = [...new Set(types.map(packageOf))];
  const typesIn = (name) => types.filter((type) => packageOf(type) === name);
  const servicesIn = (name) => typesIn(name).filter(({ kind }) => kind === "service");
  const index = packages.map((name) => [
    `[${name}](${name}.md)`,
    servicesIn(name)
      .map((service) => link(service))
      .join(", "),
  ]);
  const outputOnly = registry.getExtension("oakum.common.v1.output_only");
  return new Map([
    ["README.md", page("# API reference", table(["Package", "Services"], index))],
    ...packages.map((name) => [`${name}.md`, packagePage(name, typesIn(name), outputOnly)]),
  ]);
}
