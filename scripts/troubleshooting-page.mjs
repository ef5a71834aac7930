// Turns the table of reasons into Markdown.
const INTRODUCTION = `<!-- Generated from libs/api/reason-table.ts by \`npm run format\`. Do not edit. -->

# Troubleshooting

Whatever is not Ready has a reason, which is one word, and a message with the details. \`oakum status\` shows both.
\`oakum why KIND NAME\` follows them to their cause and says what to do, and \`oakum events KIND NAME\` shows what led there.

Each reason has a severity. \`status\`, the [dashboard](dashboard.md) and the [metrics](operations.md) all go by it.

| Severity | Meaning |
| --- | --- |
| failing | Something is wrong, and may not mend by itself |
| working | oakum is at work on it |
| waiting | It waits for its turn, or for other work to end |
| resting | Someone has asked for this, and it lasts until they say otherwise |
| ok | The condition is true |

A reason with no remedy ends by itself, or with its cause. NAME stands for the name of the resource.`;

function rowOf([reason, { severity, meaning, remedy, remedyFor = {} }]) {
  const ofKinds = Object.entries(remedyFor).map(([kind, own]) => `For a ${kind}: ${own}`);
  const command = remedy.startsWith("oakum ") ? `\`${remedy}\`` : remedy;
  return `| \`${reason}\` | ${severity} | ${meaning} | ${[command, ...ofKinds].join(". ")} |`;
}

export function troubleshootingPage(sections) {
  const parts = Object.entries(sections).map(([heading, rows]) => {
    const head = ["| Reason | Severity | Meaning | Remedy |", "| --- | --- | --- | --- |"];
    return `## ${heading}\n\n${[...head, ...Object.entries(rows).map(rowOf)].join("\n")}`;
  });
  return `${[INTRODUCTION, ...parts].join("\n\n")}\n`;
}
