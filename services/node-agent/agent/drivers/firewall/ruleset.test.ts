import assert from "node:assert/strict";
import { test } from "node:test";
import { Firewall } from "../../../../../libs/api/index.js";
import { NO_MEMBERS, renderRuleset } from "./ruleset.js";

test("text that slipped past admission cannot become a firewall rule", () => {
  const rule = { protocol: "tcp", ports: [{ first: 1, last: 1 }] };
  for (const allow of [
    { 'x" accept #': rule },
    { x: { ...rule, protocol: "tcp;" } },
    { x: { ...rule, from: ["::/0 }"] } },
  ]) {
    assert.throws(
      () => renderRuleset(Firewall.fromPartial({ allow }), NO_MEMBERS),
      /cannot be part of a firewall rule/,
    );
  }
});
