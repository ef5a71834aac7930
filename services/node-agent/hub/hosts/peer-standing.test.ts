import assert from "node:assert/strict";
import { test } from "node:test";
import { CONNECTED } from "../../../../libs/api/conditions.js";
import { ConditionStatus, ProfileMode } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { peersDigester, publish, selectPeers, viewOfPeer } from "../assignment/peers.js";
import { isOutdated, PeerStandings, peersDigestOf } from "./peer-standing.js";

const NOW = new Date("2030-01-01T12:00:00Z");
const minutesAgo = (minutes) => new Date(NOW.getTime() - minutes * 60_000);
const WEB = { matchLabels: { role: "web" } };

const hostOf = (name, role, status = {}) =>
  kinds.host.complete({
    metadata: { name, uid: name, labels: { role } },
    status: { facts: { addresses: ["192.0.2.1"] }, ...status },
  });

const STARTING = kinds.machine.complete({});
const SERVING = kinds.machine.complete({ status: { firstReadyAt: NOW } });
const LEAVING = kinds.machine.complete({ metadata: { deletingSince: NOW }, status: { firstReadyAt: NOW } });

test("a published fleet does not follow later changes, and a host that is newer than it still lists itself", () => {
  const hosts = [hostOf("a", "web"), hostOf("b", "web")];
  const machines = { a: SERVING, b: STARTING, c: STARTING };
  const fleet = { hosts: () => hosts, machineOf: ({ metadata }) => machines[metadata.name] };
  const published = publish(fleet);
  machines.b = SERVING;
  hosts.push(hostOf("c", "web"));
  assert.deepEqual(
    selectPeers(WEB, published, viewOfPeer(hosts[2], fleet)).map(({ name }) => name),
    ["a", "c"],
  );
});

test("peers are the hosts in service, by name, and a host is always among its own", () => {
  const machines = { d: SERVING, c: LEAVING, b: STARTING, a: undefined };
  const hosts = Object.keys(machines).map((name) => hostOf(name, "web"));
  const fleet = { hosts: () => hosts, machineOf: ({ metadata }) => machines[metadata.name] };
  const namesOf = (...args) =>
    selectPeers(...args)
      .map(({ name }) => name)
      .join("");
  assert.equal(namesOf(WEB, fleet), "ad");
  assert.equal(namesOf({ ...WEB, includeStarting: true }, fleet), "abd");
  assert.equal(namesOf(WEB, fleet, viewOfPeer(hosts[2], fleet)), "abd");
});

/** Returns the standing of a web host whose one follower is a balancer. */
function standingOf(
  machine,
  { isUpToDate = false, conditions = [], mode, followerMachine = SERVING, publishedAs = machine },
) {
  const profile = kinds.hostProfile.complete({
    spec: { selector: { matchLabels: { role: "lb" } }, peers: { web: WEB }, mode },
  });
  const host = hostOf("web", "web");
  const follower = hostOf("lb", "lb", { conditions });
  const hosts = () => [host, follower];
  const machineOf = (each) => (each === host ? machine : followerMachine);
  if (isUpToDate) follower.status.peersDigest = peersDigester({ hosts, machineOf })([profile]);
  const publishedFleet = publish({ hosts, machineOf: (each) => (each === host ? publishedAs : followerMachine) });
  const sources = { profilesOfProject: [profile], hostsOfProject: hosts, machineOf, publishedFleet };
  return new PeerStandings(sources, NOW).of(host, machine);
}

const silentFor = (minutes) => ({
  conditions: [{ type: CONNECTED, status: ConditionStatus.FALSE, since: minutesAgo(minutes) }],
});

// Each row describes the follower, and says whether a leaving host has to wait for it.
const LEAVING_CASES = [
  ["still lists it", {}, true],
  ["has been silent for a short time", silentFor(9), true],
  ["does not list it yet, but has been told to", { isUpToDate: true, publishedAs: SERVING }, true],
  ["has dropped it", { isUpToDate: true }, false],
  ["has been silent for long", silentFor(11), false],
  ["is only observed", { mode: ProfileMode.OBSERVE }, false],
  ["is leaving too", { followerMachine: LEAVING }, false],
  ["has never served", { followerMachine: STARTING }, false],
];
for (const [name, follower, waits] of LEAVING_CASES) {
  test(`a leaving host ${waits ? "waits" : "does not wait"} for a follower that ${name}`, () => {
    const { awaited, droppedAt } = standingOf(LEAVING, follower);
    assert.deepEqual([awaited, droppedAt], waits ? [["lb"], undefined] : [[], NOW]);
  });
}

/**
 * Makes a balancer that follows one web host. The returned function stores and returns the balancer's digest, given the
 * web host's machine, the id of the state that the balancer is assigned, and the id of the one that it last reported.
 */
function newBalancer() {
  const web = hostOf("web", "web");
  const profile = kinds.hostProfile.complete({ spec: { peers: { web: WEB } } });
  const host = hostOf("lb", "lb");
  return (webMachine, { assigned, reported }) => {
    const snapshot = {
      host,
      profiles: [profile],
      hostsOfProject: () => [web, host],
      machineOf: (each) => (each === web ? webMachine : SERVING),
      link: { report: { status: { stateId: reported } } },
    };
    host.status.peersDigest = peersDigestOf(snapshot, { stateId: assigned });
    return host.status.peersDigest;
  };
}

test("a follower that was sent a peer and then told to drop it counts as behind until it has reported", () => {
  const storeDigest = newBalancer();
  const empty = storeDigest(STARTING, { assigned: "first", reported: "first" });
  storeDigest(SERVING, { assigned: "second", reported: "first" });
  assert.notEqual(storeDigest(LEAVING, { assigned: "first", reported: "second" }), empty);
  assert.equal(storeDigest(LEAVING, { assigned: "first", reported: "first" }), empty);
});

test("a follower keeps its peers while it takes a change that leaves them as they are", () => {
  const storeDigest = newBalancer();
  const listed = storeDigest(SERVING, { assigned: "first", reported: "first" });
  assert.notEqual(listed, undefined);
  assert.equal(storeDigest(SERVING, { assigned: "second", reported: "first" }), listed);
});

test("a new host counts as listed once it has served and its follower is up to date", () => {
  assert.equal(standingOf(STARTING, { isUpToDate: true }).listed, false);
  assert.equal(standingOf(SERVING, {}).listed, false);
  assert.equal(standingOf(SERVING, { isUpToDate: true }).listed, true);
});

test("a waiting host is woken when its followers change, unless both lists are only samples", () => {
  const awaiting = (names) => ({ listed: false, awaited: [...names], droppedAt: undefined });
  assert.equal(isOutdated(awaiting("ab"), awaiting("ab")), false);
  assert.equal(isOutdated(awaiting("ab"), awaiting("b")), true);
  assert.equal(isOutdated(awaiting("abcde"), awaiting("bcdef")), false);
  assert.equal(isOutdated(awaiting("abcde"), awaiting("bcde")), true);
});
