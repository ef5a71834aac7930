import assert from "node:assert/strict";
import { test } from "node:test";
import { readManifest } from "../../admission/read-manifest.js";
import { SAMPLE_FACTS } from "../../profile/host-view.js";
import { mergeDeclared } from "./merge.js";
import { resolveProfiles } from "./resolve.js";

const host = {
  name: "web-1",
  labels: { role: "web" },
  address: "192.0.2.1",
  addresses: ["192.0.2.1"],
  facts: SAMPLE_FACTS,
};
const vault = { kind: "Secret", metadata: { name: "vault" }, spec: { data: { key: "" } } };
const secrets = { key: { name: "vault", key: "key" } };

/** Admits profiles by themselves, as a client does before a server sees them. */
async function read(specs) {
  const profiles = specs.map((spec, index) => ({ kind: "HostProfile", metadata: { name: `p${index}` }, spec }));
  const text = JSON.stringify([...profiles, vault].map((resource) => ({ apiVersion: "oakum/v1", ...resource })));
  const { entries } = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true });
  return entries.slice(0, -1).map(({ resource }) => resource);
}

/** Resolves to the host's state, and to all that stands in its way. */
async function resolve(specs, layers = []) {
  const resolved = resolveProfiles(await read(specs), layers, {
    host,
    peersOf: () => [],
    lookUpSecret: () => "hunter2",
  });
  const { state, conflicts } = mergeDeclared(resolved.profiles);
  return { state, faults: [...resolved.conflicts, ...conflicts, ...resolved.problems.map(({ message }) => message)] };
}

const file = (declaration, more = {}) => ({ files: { "/f": declaration }, ...more });
const printing = (template, more) => file({ template }, more);

// Each row has some profiles, and fields that the file /f has afterwards. Undefined means that there is no such file.
const RESOLVED = [
  ["content stays literal", [file({ content: "{{ 1 }}" })], { content: "{{ 1 }}" }],
  ["a value is not rendered again", [printing("{{ values.a }}", { values: { a: "{{ 1 }}" } })], { content: "{{ 1 }}" }],
  ["a template sees another profile's values", [printing("{{ values.a }}"), { values: { a: 1 } }], { content: "1" }],
  [
    "a value of higher priority wins",
    [printing("{{ values.a }}", { values: { a: 1 } }), { priority: 1, values: { a: 2 } }],
    { content: "2" },
  ],
  [
    "an entry of higher priority wins as a whole",
    [file({ content: "a", mode: "0600" }), file({ content: "b" }, { priority: 1 })],
    { content: "b", mode: "" },
  ],
  [
    "a higher priority settles a conflict below it",
    [file({ content: "a" }), file({ content: "b" }), file({ content: "c" }, { priority: 1 })],
    { content: "c" },
  ],
  [
    "a negative priority gives way",
    [file({ content: "a" }, { priority: -1 }), file({ content: "b" })],
    { content: "b" },
  ],
  [
    "a mode alone is laid over a whole file",
    [file({ content: "a" }), file({ mode: "0600" }, { priority: 1 })],
    { content: "a", mode: "0600" },
  ],
  [
    "no priority opens a Secret to all",
    [printing("{{ secrets.key }}", { secrets }), file({ mode: "0644" }, { priority: 1 })],
    { mode: "0600" },
  ],
  [
    "a template that uses a Secret is private",
    [printing("{{ secrets.key }}", { secrets })],
    { content: "hunter2", mode: "0600", usesSecret: true },
  ],
  [
    "a false condition drops an entry and its template",
    [file({ template: "{{ values.a }}", when: "has(values.a)" })],
    undefined,
  ],
  ["a false condition drops a whole profile", [file({ content: "" }, { when: 'host.labels.role == "db"' })], undefined],
  [
    "a file goes with its last block",
    [file({ mode: "0600", blocks: { b: { content: "", when: "false" } } })],
    undefined,
  ],
  [
    "equal entries with other conditions agree",
    [file({ content: "a", when: "host.facts.cpus > 1" }), file({ content: "a" })],
    { content: "a" },
  ],
  [
    "`after` may name an entry that is skipped",
    [file({ content: "", after: ["package p"] }, { packages: { p: { when: "false" } } })],
    { content: "" },
  ],
];
for (const [name, specs, want] of RESOLVED) {
  test(name, async () => {
    const { state, faults } = await resolve(specs);
    const actual = state.files["/f"];
    assert.deepEqual(faults, []);
    assert.deepEqual(actual, want && { ...actual, ...want });
  });
}

test("the blocks of several profiles go into one file", async () => {
  const { state, faults } = await resolve([
    file({ blocks: { a: "1" }, reload: ["x"] }),
    file({ blocks: { b: "2" }, reload: ["y"] }),
  ]);
  const { blocks, reload } = state.files["/f"];
  assert.deepEqual([faults, Object.keys(blocks).sort(), reload], [[], ["a", "b"], ["x", "y"]]);
});

test("a layer overrides defaults that differ", async () => {
  const { state, faults } = await resolve(
    [printing("{{ values.a }}", { values: { a: 1 } }), { values: { a: 2 } }],
    [{ values: { a: 3 } }],
  );
  assert.deepEqual([faults, state.files["/f"].content], [[], "3"]);
});

test("priority applies to settings and to firewall rules", async () => {
  const specOf = (hostname, port, priority) => ({
    hostname,
    priority,
    firewall: { allow: { web: { ports: [port] } } },
  });
  const { state, faults } = await resolve([specOf("a", 80, 0), specOf("b", 81, 1)]);
  assert.deepEqual([faults, state.hostname, state.firewall.allow.web.ports[0].first], [[], "b", 81]);
});

const withText = (text, spec) => ({ ...spec, values: { text } });
const FAULTS_ON_A_HOST = [
  [
    "values of equal priority that differ",
    [{ values: { a: 1 } }, { values: { a: 2 } }],
    /p0 and p1 disagree on the value a/,
  ],
  [
    "blocks of equal priority that differ",
    [file({ blocks: { a: "1" } }), file({ blocks: { a: "2" } })],
    /disagree on the file \/f/,
  ],
  [
    "a cycle through two profiles",
    [file({ content: "", after: ["package p"] }), { packages: { p: { after: ["file /f"] } } }],
    /has a cycle/,
  ],
  [
    "a file and a link at one path",
    [file({ content: "" }), { links: { "/f": { target: "/g" } } }],
    /a path is only one thing/,
  ],
  [
    "an entry that `after` misspells",
    [file({ content: "", after: ["service ngnix"] }, { services: { nginx: {} } })],
    /did you mean "service nginx"/,
  ],
  [
    "a value with a second line for one line",
    [withText("a\nb", file({ lines: { l: { template: "{{ values.text }}" } } }))],
    /must be one line/,
  ],
  [
    "a value that would end its block",
    [withText("# END oakum b", file({ blocks: { b: { template: "{{ values.text }}" } } }))],
    /looks like oakum's marker/,
  ],
  [
    "a value that would add a line to a unit",
    [withText("daily\nUser=root", { timers: { t: { schedule: "{{ values.text }}", run: ["true"] } } })],
    /is not a calendar event/,
  ],
  [
    "a value that would add a mount option",
    [withText("a,suid", { mounts: { "/m": { source: "x", type: "x", options: ["{{ values.text }}"] } } })],
    /is not one option/,
  ],
  [
    "a value that would add an answer",
    [withText("a\nb c/d string e", { debconf: { "a/b": { type: "string", value: "{{ values.text }}" } } })],
    /must be one line/,
  ],
];
for (const [name, specs, want] of FAULTS_ON_A_HOST) {
  test(`a host gets no state with ${name}`, async () => assert.match((await resolve(specs)).faults.join("\n"), want));
}

const command = (more) => ({ secrets, commands: { c: { run: ["true"], creates: "/x", ...more } } });
const REFUSED = [
  [
    "a Secret on a command line",
    command({ run: ["mysql", "-p{{ secrets.key }}"] }),
    /cannot use secrets, because other users can see/,
  ],
  [
    "a Secret in a file that all can read",
    file({ template: "{{ secrets.key }}", mode: "0644" }, { secrets }),
    /every user could read the file/,
  ],
  [
    "a Secret in a block of a file with no mode",
    file({ blocks: { b: { template: "{{ secrets.key }}" } } }, { secrets }),
    /every user could read the file/,
  ],
  ["a command with no guard", command({ creates: "" }), /needs creates, unless or onChange/],
  ["a command that waits for itself", command({ after: ["command c"] }), /has a cycle: command c → command c/],
  ["a download with no digest", { downloads: { "/d": { url: "https://example.com/d" } } }, /sha256: is required/],
  ["a mode that closes /etc", { directories: { "/etc": { mode: "0700" } } }, /would break the host/],
  ["emptying /srv", { directories: { "/srv": { state: "absent", deleteContents: true } } }, /never empties \/srv/],
  ["a mount over /usr", { mounts: { "/usr": { source: "tmpfs", type: "tmpfs" } } }, /would break the host/],
  [
    "a file in an absent directory",
    { directories: { "/a": { state: "absent" } }, files: { "/a/f": { content: "" } } },
    /needs the directory \/a/,
  ],
  ["a schedule in cron's syntax", { timers: { t: { schedule: "0 3 * * *", run: ["true"] } } }, /in cron's syntax/],
  ["a condition in Jinja's syntax", file({ content: "", when: "values.a and values.b" }), /in the syntax of Jinja/],
  [
    "a line that its pattern misses",
    file({ lines: { l: { content: "Port 2", match: "^#Port" } } }),
    /does not match its own/,
  ],
  ["text together with blocks", file({ content: "", blocks: { b: "" } }), /has content or blocks, not both/],
  ["a restart for a mode alone", file({ mode: "0600", restart: ["x"] }), /content: is required/],
  ["a source in text that is no file", file({ source: "a" }), /needs a manifest that is a file/],
  ["a value's name with a dash", { values: { "max-size": 1 } }, /cannot be used in a template/],
];
for (const [name, spec, want] of REFUSED)
  test(`a profile is refused for ${name}`, () => assert.rejects(read([spec]), want));
