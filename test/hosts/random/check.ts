// Compares a host with a profile through the host's own tools. It shares no code with the drivers.
import assert from "node:assert/strict";
import { NATIVE_ARCHITECTURE } from "../../support/repository.js";

/** By name, which has an architecture only if that is foreign. */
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
    const seen = installed[name];
    if (state === "absent") assert.equal(seen, undefined, `${name} is absent`);
    else assert.equal(seen?.whole, true, `${name} is installed`);
    if (version) assert.deepEqual([seen.version, seen.held], [`${version}-1`, true], `${name} is pinned`);
  }
}

async function checkFiles(host, files = {}) {
  for (const [path, { state, content, mode, owner }] of Object.entries(files)) {
    const seen = await host.try(["sh", "-c", 'stat --printf="%04a %U " "$0" && cat "$0"', path]);
    assert.equal(seen.stdout, state === "absent" ? "" : `${mode} ${owner} ${content}`, path);
  }
}

async function checkServices(host, services = {}) {
  const patterns = { running: /^active\nenabled/, stopped: /^inactive\ndisabled/, enabled: /\nenabled/ };
  for (const [unit, { state }] of Object.entries(services)) {
    const seen = await host.sh(`systemctl is-active ${unit} || true; systemctl is-enabled ${unit} || true`);
    assert.match(seen, patterns[state], unit);
  }
}

async function checkUsers(host, users = {}) {
  for (const [name, { state, groups = [], sshKeys }] of Object.entries(users)) {
    const seen = (await host.try(["id", "-Gn", name])).stdout.split(/\s/).filter(Boolean).sort();
    assert.deepEqual(seen, state === "absent" ? [] : [...groups, name], `the groups of ${name}`);
    if (state === "absent") continue;
    const owned = await host.sh(`find /home -mindepth 1 -maxdepth 1 -user ${name}`);
    assert.equal(owned, `/home/${name}`, `the homes that ${name} owns`);
    if (sshKeys === undefined) continue;
    const keys = await host.try(["grep", "^ssh-", `/home/${name}/.ssh/authorized_keys`]);
    assert.deepEqual(keys.stdout.split("\n").filter(Boolean), sshKeys, `the keys of ${name}`);
  }
}

async function checkKernel(host, { sysctls = {}, hostname, firewall }) {
  for (const [name, value] of Object.entries(sysctls))
    assert.equal(Number(await host.run(["sysctl", "-n", name])), Number(value), name);
  if (hostname) assert.equal(await host.sh("uname -n"), hostname);
  assert.equal(await host.sh("nft list tables"), firewall.state === "absent" ? "" : "table inet oakum");
}

export async function checkHost(host, spec) {
  await checkPackages(host, spec.packages);
  await checkFiles(host, spec.files);
  await checkServices(host, spec.services);
  await checkUsers(host, spec.users);
  await checkKernel(host, spec);
}

/** What apt complains of, for each of its commands that fails. */
export async function aptFaults(host) {
  const faults = {};
  for (const command of ["update", "check"]) {
    const { code, stdout, stderr } = await host.try(["apt-get", "-oAcquire::Retries=0", command]);
    // A source that is listed twice only draws a warning.
    if (code !== 0 || stderr.includes("configured multiple times")) faults[command] = stdout + stderr;
  }
  return faults;
}

/** Differs as soon as anything that a profile can declare has been touched. */
export function snapshot(host) {
  return host.sh(`find /etc /srv /home /var/lib/dpkg/status -xdev ! -type d -printf '%p %i %C@\\n' | sort | sha256sum
    systemctl show -p InvocationID s1 s2; nft -a list ruleset`);
}
