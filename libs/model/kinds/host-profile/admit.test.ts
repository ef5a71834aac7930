import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { packageFile } from "../../../base/package-files.js";
import { readManifest } from "../../admission/read-manifest.js";
import { printResource } from "../../manifest/print.js";
import { mergeDeclared } from "./merge.js";

async function readEntries(text) {
  const { entries } = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true });
  return entries;
}

async function readEntry(spec, kind = "HostProfile") {
  const [entry] = await readEntries(`{apiVersion: oakum/v1, kind: ${kind}, metadata: {name: p}, spec: ${spec}}`);
  return entry;
}

/** Merges up to three specs, as the profiles `a`, `b` and `c`. */
async function merge(...specs) {
  const entries = await Promise.all(specs.map((spec) => readEntry(spec)));
  return mergeDeclared(entries.map(({ resource }, index) => ({ owner: "abc"[index], spec: resource.spec })));
}

test("the example and the fields that it lacks are the same after printing and reading", async () => {
  const [example] = await readEntries(readFileSync(packageFile("examples/host-profile.yaml"), "utf8"));
  const withOtherFields =
    await readEntry(`{users: {a: {sshKeys: []}, b: {}}, mode: Observe, maxUnavailable: 2, software: {nginx: , swap: disabled},
    packages: {x: {allowDowngrade: false}}, files: {/a: {content: "", check: [c, {}]}},
    updates: {window: {days: saturday, start: "2:00", duration: 90m, timeZone: UTC}}, firewall: {allow: {a: {ports: 1, fromSelector: {}}}}}`);
  for (const entry of [example, withOtherFields])
    assert.deepEqual(await readEntries(JSON.stringify(printResource(entry))), [entry]);
  const { users, files } = withOtherFields.resource.spec;
  assert.deepEqual([users.a.sshKeys, users.b.sshKeys, files["/a"].check], [{ items: [] }, undefined, ["c", "{}"]]);
});

test("all eight software slots expand to packages, services and settings", async () => {
  const { state } =
    await merge(`{software: {swap: disabled, hostname: N1, kubelet: {version: v1.34.1}, kubeadm: , kubectl: {state: absent},
    containerRuntime: {package: containerd.io, config: c}, keepalived: {configSecret: {name: s, key: k}}, nginx: {state: absent}}}`);
  assert.deepEqual(Object.keys(state.packages).sort(), [
    "containerd.io",
    "keepalived",
    "kubeadm",
    "kubectl",
    "kubelet",
    "nginx",
  ]);
  assert.deepEqual(Object.keys(state.services).sort(), ["containerd", "keepalived", "kubelet", "nginx"]);
  assert.deepEqual(
    [state.hostname, state.packages.kubelet.version, state.sysctls["net.ipv4.ip_nonlocal_bind"]],
    ["n1", "1.34.1", "1"],
  );
  assert.equal(state.files["/etc/keepalived/keepalived.conf"].mode, "0600");
});

test("profiles are merged, and a conflict names both owners", async () => {
  const agreeing = await merge(
    "{modules: [a-b], swap: disabled, firewall: }",
    "{modules: [a_b, c], software: {swap: disabled}, firewall: {logDrops: true}}",
  );
  assert.deepEqual(
    [agreeing.conflicts, agreeing.state.modules, agreeing.state.firewall.logDrops],
    [[], ["a_b", "c"], true],
  );
  const { conflicts } = await merge(
    "{sysctls: {net/ipv4/ip_forward: 0}, swap: enabled}",
    "{software: {keepalived: }}",
    "{swap: disabled}",
  );
  assert.deepEqual(conflicts, [
    "the profiles a and b (software.keepalived) disagree on the sysctl net.ipv4.ip_forward",
    "the profiles a and c disagree on the setting swap",
  ]);
});

const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

test("an SSH key may have options and a comment", async () => {
  const { resource } = await readEntry(`{users: {a: {sshKeys: 'from="10.0.0.1" ${KEY} me'}}}`);
  assert.equal(resource.spec.users.a.sshKeys.items.length, 1);
});

// Each row has a spec, the message, and the kind unless it is HostProfile. No message may show the password "planted".
const refusals = [
  [`{users: {a: {sshKeys: ["${KEY.slice(0, -8)}"]}}}`, /sshKeys\[0\]: is not one whole public key/],
  ["{users: {a: {sshKeys: }}}", /could mean none or unmanaged/],
  ["{users: {root: {state: absent}}}", /root cannot be removed/],
  ["{repositories: {a: {url: 'https://a'}}}", /never trusts an unsigned one/],
  ["{repositories: {a: {url: 'https://u:planted@a', keyFile: /k}}}", /must hold no password/],
  ["{repositories: {a: {url: 'https://a', keyFile: /k, suite: s}}}", /components: is required with a suite/],
  ["{updates: {window: {start: '24:00', duration: 1h, timeZone: UTC}}}", /is not a time of day/],
  ["{updates: {window: {start: '2:00', duration: 1h, timeZone: Europe/Zurch}}}", /did you mean "Europe\/Zurich"/],
  ["{updates: {window: {start: '2:00', duration: 1h, timeZone: EST}}}", /is not a time zone/],
  ["{files: {/a: {content: '', check: nginx -t}}}", /no shell is used/],
  ["{files: {/var/lib/oakum-agent/notes.json: {content: ''}}}", /the agent's own folder/],
  ["{packages: {oakum-agent: {state: absent}}}", /cannot manage its own package/],
  ["{packages: {nginx: {state: absent}}, software: {nginx: }}", /disagree on the package nginx; declare it once/],
  ["{firewall: {allow: {a: {protocol: vrrp, ports: 1}}}}", /vrrp has no ports/],
  ["{maxUnavailable: 0}", /must be at least 1/],
  ["{proxy: {url: 'http://u:planted@p:1'}}", /must hold no password/, "Project"],
  ["{agentVersion: ../../etc}", /is not a release/, "Project"],
];

for (const [spec, message, kind] of refusals) {
  test(`admission refuses with: ${message.source}`, () =>
    assert.rejects(
      readEntry(spec, kind),
      (error) => message.test(error.message) && !error.message.includes("planted"),
    ));
}
