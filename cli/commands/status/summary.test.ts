import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionFalse, conditionTrue } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { describeSummary } from "./describe-summary.js";
import { summariseFleet } from "./summary.js";

const day = (number) => new Date(Date.UTC(2030, 0, number));
const named = (kind, name, status) => kind.complete({ metadata: { name }, status });
const group = (name, version) =>
  kinds.machinePool.complete({
    metadata: { labels: { "oakum/cluster": "prod", "oakum/group": name } },
    status: { version },
  });
const identity = (name, expiresAt) => ({ metadata: { name, uid: name }, spec: { expiresAt } });

test("the summary names versions, what ends soon, what differs and which sources are stuck, and nothing else", () => {
  const summary = summariseFleet({
    classes: [],
    rollouts: [],
    clusters: [named(kinds.cluster, "prod", { version: "1.34.3" }), named(kinds.cluster, "plain", {})],
    workerGroups: [group("web", "1.34.3"), group("db", "1.9.4")],
    installation: { time: day(2), caller: identity("me"), authorities: [{ name: "root", expiresAt: day(25) }] },
    identities: [identity("me", day(20)), identity("gone", day(1)), identity("later", day(40)), identity("admin")],
    hosts: [
      named(kinds.host, "a", {
        facts: { certificateExpiresAt: day(4) },
        problems: [{ area: "package", target: "vim" }],
      }),
      named(kinds.host, "b", { hold: { until: day(3) }, pending: [{ area: "file", target: "/x" }] }),
      named(kinds.host, "c", { facts: { certificateExpiresAt: day(20) }, hold: {} }),
    ],
    gitSources: [
      named(kinds.gitSource, "fine", { conditions: [{ type: "Ready", ...conditionTrue("Applied") }] }),
      named(kinds.gitSource, "stuck", { conditions: [{ type: "Ready", ...conditionFalse("Invalid", "line 3") }] }),
    ],
  });
  assert.deepEqual(describeSummary(summary), [
    "Versions  1.9.4 on prod/db",
    "          1.34.3 on prod",
    "Drift     a: package vim (failing)",
    "          b: file /x (held)",
    "Git       stuck: Invalid: line 3",
    "Expiring  the identity gone ended at 2030-01-01T00:00:00Z: revoke it, and create it again",
    "          the hold on b ends at 2030-01-03T00:00:00Z: the agent then undoes what differs; hold it again to keep it",
    "          the agent's certificate on a ends at 2030-01-04T00:00:00Z: the agent has not renewed it; see `oakum logs HOST`",
    "          the identity me ends at 2030-01-20T00:00:00Z: it is yours; ask an admin for a new one",
    "          the CA root ends at 2030-01-25T00:00:00Z: an admin runs `oakum ca rotate`",
  ]);
});
