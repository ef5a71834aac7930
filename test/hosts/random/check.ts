// Compares a host with a profile through the host's own tools. It shares no code with the drivers.
import assert from "node:assert/strict";
import { NATIVE_ARCHITECTURE } from "../../support/repository.js";

/** Resolves to the host's packages by name. A name includes the architecture only if that is a foreign one. */
export async function packagesOn(host) {
  const packages = {};
  for (const paragraph of (await host.sh("cat /var/lib/dpkg/status")).split("\n\n")) {
    const field = (name) => new RegExp(`^${name}: (.*)`, "m").exec(paragraph)?.[1];
    const [selection, flag, state] = field("Status").split(" ");
    if (state === "not-installed" || state === "config-files") continue;

    const isNative = ["all", NATIVE_ARCHITECTURE].includes(field("Architecture"));
    const name = isNative ? field("Package") : `${field("Package")}:${field("Architecture")}`;
    packages[name] = {
      version: field("Version"),
      held: selection === "hold",
      whole: flag === "ok" && state === "installed",
    };
  }
  return packages;
}

async function checkPackages(host, declared) {
  const installed = await packagesOn(host);
  for (const [name, { state, version }] of Object.entries(declared)) {
    const actual = installed[name];
    if (state === "absent") assert.equal(actual, undefined, `${name} is absent`);
    else assert.equal(actual?.whole, true, `${name} is installed`);
    if (version) assert.deepEqual([actual.version, actual.held], [`${version}-1`, true], `${name} is pinned`);
  }
}

async function checkFiles(host, files = {}) {
  for (const [path, { state, content, mode, owner }] of Object.entries(files)) {
    const actual = await host.try(["sh", "-c", 'stat --printf="%04a %U " "$0" && cat "$0"', path]);
    assert.equal(actual.stdout, state === "absent" ? "" : `${mode} ${owner} ${content}`, path);
  }
}

async function checkServices(host, services = {}) {
  const patterns = { running: /^active\nenabled/, stopped: /^inactive\ndisabled/, enabled: /\nenabled/ };
  for (const [unit, { state }] of Object.entries(services)) {
    const actual = await host.sh(`systemctl is-active ${unit} || true; systemctl is-enabled ${unit} || true`);
    assert.match(actual, patterns[state], unit);
  }
}

async function checkUsers(host, users = {}) {
  for (const [name, { state, groups = [], sshKeys }] of Object.entries(users)) {
    const actual = (await host.try(["id", "-Gn", name])).stdout.split(/\s/).filter(Boolean).sort();
    assert.deepEqual(actual, state === "absent" ? [] : [...groups, name], `the groups of ${name}`);
    if (state === "absent") continue;
    const owned = await host.sh(`find /home -mindepth 1 -maxdepth 1 -user ${name}`);
    assert.equal(owned, `/home/${name}`, `the homes that ${name} owns`);
    if (sshKeys === undefined) continue;
    const keys = await host.try(["grep", "^ssh-", `/home/${name}/.ssh/authorized_keys`]);
    assert.deepEqual(keys.stdout.split("\n").filter(Boolean), sshKeys, `the keys of ${name}`);
  }
}

async function checkKernel(host, { sysctls = {}, hostname, firewall }) {
  for (const [name, value] of Object.entries(sysctls)) {
    assert.equal(Number(await host.run(["sysctl", "-n", name])), Number(value), name);
  }
  if (hostname) assert.equal(await host.sh("uname -n"), hostname);
  assert.equal(await host.sh("nft list tables"), firewall.state === "absent" ? "" : "table inet oakum");
}

/** Asserts that the host is as the profile's spec declares. */
export async function checkHost(host, spec) {
  await checkPackages(host, spec.packages);
  await checkFiles(host, spec.files);
  await checkServices(host, spec.services);
  await checkUsers(host, spec.users);
  await checkKernel(host, spec);
}

/** Resolves to the output of `apt-get update` and `apt-get check`, by command, for those that fail. */
export async function aptFaults(host) {
  const faults = {};
  for (const command of ["update", "check"]) {
    const { code, stdout, stderr } = await host.try(["apt-get", "-oAcquire::Retries=0", command]);
    // A source that is listed twice only draws a warning.
    if (code !== 0 || stderr.includes("configured multiple times")) faults[command] = stdout + stderr;
  }
  return faults;
}

/** Resolves to a text that changes whenever anything that a profile can declare has been touched. */
export function snapshot(host) {
  return host.sh(`find /etc /srv /home /var/lib/dpkg/status -xdev ! -type d -printf '%p %i %C@\\n' | sort | sha256sum
    systemctl show -p InvocationID s1 s2; nft -a list ruleset`);
}
