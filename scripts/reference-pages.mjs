// Renders the API reference as Markdown, from the descriptors of the .proto files.
import { getOption, ScalarType } from "@bufbuild/protobuf";
import { nestedTypes } from "@bufbuild/protobuf/reflect";

const NOTICE = "<!-- Generated from proto/ by `npm run format`. Do not edit. -->";

const packageOf = (type) => type.file.proto.package;
const shortName = (type) => type.typeName.slice(packageOf(type).length + 1);
const byName = (a, b) => (a.typeName < b.typeName ? -1 : 1);

/** Returns the field numbers and indexes by which descriptor.proto's SourceCodeInfo finds a declaration. */
function sourcePath({ kind, parent, file, proto }) {
  const holder = parent?.proto ?? file.proto;
  const [fieldNumber, siblings] = {
    service: [6, holder.service],
    rpc: [2, holder.method],
    message: parent ? [3, holder.nestedType] : [4, holder.messageType],
    field: [2, holder.field],
    oneof: [8, holder.oneofDecl],
    enum: [parent ? 4 : 5, holder.enumType],
    enum_value: [2, holder.value],
    extension: [parent ? 6 : 7, holder.extension],
  }[kind];
  const parentPath = parent ? sourcePath(parent) : [];
  return [...parentPath, fieldNumber, siblings.indexOf(proto)];
}

/** Outside code spans, a comment's `<name>` or `*` would be read as markup. */
const escapeMarkup = (text) => text.replace(/(`[^`]*`)|[<*[]/g, (sign, code) => code ?? `\\${sign}`);

/** Returns a declaration's leading comment as Markdown, with one line for each paragraph. */
function commentOf(declaration) {
  const wantedPath = sourcePath(declaration).join();
  const { location } = (declaration.file ?? declaration.parent.file).proto.sourceCodeInfo;
  const paragraphs = location.find(({ path }) => path.join() === wantedPath).leadingComments.split(/\n\s*\n/);
  return paragraphs.map((text) => escapeMarkup(text.trim().replace(/\s+/g, " "))).join("\n\n");
}

const escapeCell = (cell) => String(cell).replaceAll("|", "\\|").replace(/\n+/g, " ");
const tableRow = (cells) => `| ${cells.map(escapeCell).join(" | ")} |`;

/** Returns a table, or "" if it has no rows. Columns are not padded, so that an edited comment changes one line. */
function table(headings, rows) {
  if (rows.length === 0) return "";
  const separator = headings.map(() => "---");
  return [headings, separator, ...rows].map(tableRow).join("\n");
}

/** Returns a link to a type from the page of `fromPackage`. A type that is not oakum's is only named. */
function link(type, fromPackage) {
  if (!type.typeName.startsWith("oakum.")) return `\`${type.typeName}\``;
  const page = packageOf(type) === fromPackage ? "" : `${packageOf(type)}.md`;
  const anchor = shortName(type).replaceAll(".", "").toLowerCase();
  return `[${shortName(type)}](${page}#${anchor})`;
}

function formatFieldType(field, fromPackage) {
  const scalar = (type) => ScalarType[type].toLowerCase();
  const named = field.message ?? field.enum;
  const element = named ? link(named, fromPackage) : scalar(field.scalar);
  if (field.fieldKind === "map") return `map of ${scalar(field.mapKey)} to ${element}`;
  if (field.fieldKind === "list") return `repeated ${element}`;
  return field.proto.proto3Optional ? `optional ${element}` : element;
}

function serviceBody(service) {
  const formatMessage = (type, isStream) => `${isStream ? "stream " : ""}${link(type, packageOf(service))}`;
  const rows = service.methods.map((method) => [
    `\`${method.name}\``,
    formatMessage(method.input, method.proto.clientStreaming),
    formatMessage(method.output, method.proto.serverStreaming),
    commentOf(method),
  ]);
  return [table(["Method", "Request", "Response", "Description"], rows)];
}

/** `outputOnly` is the descriptor of the custom option `output_only`. */
function describeField(field, outputOnly) {
  const parts = [];
  if (field.deprecated) parts.push("_Deprecated._");
  if (getOption(field, outputOnly)) parts.push("_Output only._");
  parts.push(commentOf(field));
  return parts.filter(Boolean).join(" ");
}

function describeOneof(oneof) {
  const fieldNames = oneof.fields.map(({ name }) => `\`${name}\``).join(", ");
  return `Oneof \`${oneof.name}\` (${fieldNames}): ${commentOf(oneof)}`;
}

function messageBody(message, outputOnly) {
  const rows = message.fields.map((field) => [
    `\`${field.name}\``,
    field.number,
    formatFieldType(field, packageOf(message)),
    describeField(field, outputOnly),
  ]);
  const oneofs = message.oneofs.map(describeOneof);
  return [table(["Field", "No.", "Type", "Description"], rows), ...oneofs];
}

function enumBody({ values }) {
  const rows = values.map((value) => [`\`${value.name}\``, value.number, commentOf(value)]);
  return [table(["Value", "No.", "Description"], rows)];
}

function optionsTable(extensions, name) {
  const rows = extensions.map((option) => [
    `\`${option.name}\``,
    link(option.extendee, name),
    formatFieldType(option, name),
    commentOf(option),
  ]);
  return table(["Option", "Extends", "Type", "Description"], rows);
}

const page = (...blocks) => `${[NOTICE, ...blocks.flat()].filter(Boolean).join("\n\n")}\n`;

function packagePage(name, types, outputOnly) {
  const typesOfKind = (kind) => types.filter((type) => type.kind === kind);
  const section = (title, blocks) => (blocks.some(Boolean) ? [`## ${title}`, ...blocks] : []);
  const entries = (kind, body) =>
    typesOfKind(kind).flatMap((type) => [
      `### ${shortName(type)}`,
      `${commentOf(type)} ([source](../../../proto/${type.file.proto.name}))`,
      ...body(type, outputOnly),
    ]);
  return page(
    `# ${name}`,
    section("Services", entries("service", serviceBody)),
    section("Messages", entries("message", messageBody)),
    section("Enums", entries("enum", enumBody)),
    section("Custom options", [optionsTable(typesOfKind("extension"), name)]),
  );
}

/** Returns a map from file name to text, with a page for each of oakum's packages and an index of them. */
export function referencePages(registry) {
  const files = [...registry.files].filter(({ proto }) => proto.package.startsWith("oakum."));
  const types = files.flatMap((file) => [...nestedTypes(file)]).sort(byName);
  const packages = [...new Set(types.map(packageOf))];
  const typesIn = (name) => types.filter((type) => packageOf(type) === name);
  const servicesIn = (name) => typesIn(name).filter(({ kind }) => kind === "service");

  const index = packages.map((name) => {
    const serviceLinks = servicesIn(name).map((service) => link(service));
    return [`[${name}](${name}.md)`, serviceLinks.join(", ")];
  });

  const outputOnly = registry.getExtension("oakum.common.v1.output_only");
  return new Map([
    ["README.md", page("# API reference", table(["Package", "Services"], index))],
    ...packages.map((name) => [`${name}.md`, packagePage(name, typesIn(name), outputOnly)]),
  ]);
}
