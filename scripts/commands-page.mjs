// Renders docs/reference/commands.md from the same definitions that produce `oakum --help`.
import { examplesOf } from "../dist/cli/program/examples.js";

const INTRODUCTION = `# Commands

<!-- Generated from cli/commands by \`npm run format\`. Edit the commands, not this page. -->

This page lists every \`oakum\` command. \`oakum COMMAND --help\` prints the same text, and \`oakum --version\` prints the release.

A command that calls the server reads the server's address and your certificate from a \`client.yaml\` file. It uses the
file that \`OAKUM_CONFIG\` names, or else the one in the default data folder.

Results go to standard output. Progress, warnings and questions go to standard error. A duration is written like \`90s\`,
\`1h30m\` or \`7d\`.

| Exit status | Meaning |
| --- | --- |
| 0 | The command succeeded. |
| 1 | The command failed. |
| 2 | The command line or a manifest is invalid. |
| 3 | The command stopped waiting because its timeout passed. |
| 4 | \`oakum plan --exit-code\` found changes. |`;

const code = (text) => `\`${text}\``;
const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1)}.` : "");

function table(headings, rows) {
  if (rows.length === 0) return [];
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [[headings, headings.map(() => "---"), ...rows].map(line).join("\n")];
}

function pathOf(command) {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

/** Leaves out hidden commands, and the `help` command that commander adds. */
function subcommandsOf(command) {
  const visible = command.createHelp().visibleCommands(command);
  return command.commands.filter((subcommand) => visible.includes(subcommand));
}

function describeChoices({ argChoices }) {
  return argChoices ? `One of ${argChoices.map(code).join(", ")}.` : "";
}

function argumentRow(argument) {
  const name = argument.name() + (argument.variadic ? "..." : "");
  const notes = [sentence(argument.description), describeChoices(argument)];
  return [code(argument.required ? `<${name}>` : `[${name}]`), notes.filter(Boolean).join(" ")];
}

function optionRow(option, command) {
  const conflicts = command.options.filter((other) => option.conflictsWith.includes(other.attributeName()));
  const notes = [
    sentence(option.description),
    describeChoices(option),
    option.mandatory ? "Required." : "",
    option.envVar ? `Can also be set with ${code(option.envVar)}.` : "",
    ...conflicts.map((other) => `Cannot be used with ${code(other.long)}.`),
  ];
  const defaultValue = option.defaultValueDescription ?? option.defaultValue;
  return [code(option.flags), notes.filter(Boolean).join(" "), defaultValue === undefined ? "" : code(defaultValue)];
}

function overview(parent) {
  const rows = subcommandsOf(parent).map((command) => {
    const path = pathOf(command);
    return [`[${code(path)}](#${path.replaceAll(" ", "-")})`, sentence(command.description())];
  });
  return table(["Command", "Description"], rows);
}

function details(command) {
  const usage = `${pathOf(command)} ${command.usage()}`;
  const optionRows = command.options.map((option) => optionRow(option, command));
  const examples = examplesOf(command).map(({ purpose, line }) => `# ${purpose}\n${line}`);
  return [
    `\`\`\`text\n${usage}\n\`\`\``,
    ...table(["Argument", "Description"], command.registeredArguments.map(argumentRow)),
    ...table(["Option", "Description", "Default"], optionRows),
    `\`\`\`sh\n${examples.join("\n\n")}\n\`\`\``,
  ];
}

function section(command, level) {
  const subcommands = subcommandsOf(command);
  return [
    `${"#".repeat(level)} ${pathOf(command)}`,
    sentence(command.description()),
    ...(subcommands.length > 0 ? overview(command) : details(command)),
    ...subcommands.flatMap((subcommand) => section(subcommand, level + 1)),
  ];
}

export function commandsPage(program) {
  const sections = subcommandsOf(program).flatMap((command) => section(command, 2));
  return `${[INTRODUCTION, ...overview(program), ...sections].join("\n\n")}\n`;
}
