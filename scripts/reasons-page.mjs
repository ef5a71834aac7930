// Renders the table of reasons as a page of Markdown.
const INTRODUCTION = `<!-- Generated from libs/api/reason-table.ts by \`npm run format\`. Do not edit. -->

# Reasons

A resource that is not Ready has a _reason_, which is one word, and a message with the details. This page lists every
reason. [Find out why something waits](../how-to/find-out-why.md) shows how to get from a reason to its cause.

Each reason has a severity, which \`oakum status\`, the [dashboard](dashboard.md) and the metrics all use.

| Severity | Meaning |
| --- | --- |
| failing | Something is wrong, and it may not clear without your help |
| working | Oakum is working on it |
| waiting | The resource is waiting for its turn, or for other work to finish |
| resting | Someone asked for this state, such as a pause, and it lasts until they end it |
| ok | The condition is true |

A reason with no remedy clears by itself, or when its cause does. In a remedy, NAME stands for the resource's name.`;

function rowOf([reason, { severity, meaning, remedy, remedyFor = {} }]) {
  const remediesByKind = Object.entries(remedyFor).map(([kind, text]) => `For a ${kind}: ${text}`);
  const generalRemedy = remedy.startsWith("oakum ") ? `\`${remedy}\`` : remedy;
  return `| \`${reason}\` | ${severity} | ${meaning} | ${[generalRemedy, ...remediesByKind].join(". ")} |`;
}

function sectionOf([heading, reasons]) {
  const header = ["| Reason | Severity | Meaning | Remedy |", "| --- | --- | --- | --- |"];
  const rows = Object.entries(reasons).map(rowOf);
  return `## ${heading}\n\n${[...header, ...rows].join("\n")}`;
}

/** Returns the page's text. `sections` maps each heading to its reasons, by name. */
export function reasonsPage(sections) {
  const parts = Object.entries(sections).map(sectionOf);
  return `${[INTRODUCTION, ...parts].join("\n\n")}\n`;
}
