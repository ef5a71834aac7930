import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../libs/api/kinds.js";
import { overlaps } from "../providers/local/network.js";
import { placeGroup } from "./place.js";

const machine = (name, zone = "", deletingSince = undefined) =>
  kinds.machine.complete({ metadata: { name, deletingSince }, status: { zone } });
const placed = (group, zones) =>
  [...placeGroup(group, zones)].map(([{ metadata }, zone]) => `${metadata.name}:${zone}`).join(" ");

test("machines go to the emptiest zone, with ties broken by name", () => {
  assert.equal(placed([machine("z"), machine("y"), machine("x"), machine("w")], ["c", "b", "a"]), "w:a x:b y:c z:a");
  assert.equal(
    placed([machine("x"), machine("y"), machine("old", "a"), machine("older", "gone")], ["a", "b"]),
    "x:b y:a",
  );
  assert.equal(placed([machine("x"), machine("dying", "a", new Date())], ["a", "b"]), "x:a");
  assert.equal(placed([machine("x")], []), "");
});

test("a local network is never chosen inside or around one of the machine's routes", () => {
  const routes = {
    "10.0.0.0/8": true,
    "10.213.7.128/25": true,
    "10.213.7.9": true,
    "10.213.6.0/24": false,
    default: false,
    "0.0.0.0/1": false,
  };
  for (const [route, want] of Object.entries(routes)) assert.equal(overlaps(route, "10.213.7"), want, route);
});
