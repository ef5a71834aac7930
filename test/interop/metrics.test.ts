// The server's metrics and the example alerts, checked by Prometheus's own promtool.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { startSimulatedAgent } from "../support/simulated-agent.js";
import { unless } from "../support/skip.js";
import { debianTool } from "../support/tools.js";

const promtool = await debianTool("promtool", "prometheus");
const alerts = packageFile("examples/prometheus/alerts.yaml");

async function assertPromtoolAccepts(args, input) {
  const { code, stdout, stderr } = await tryRun([promtool.path, ...args], { input });
  assert.equal(code, 0, stdout + stderr);
}

test(
  "promtool accepts the metrics, which follow the fleet and are all that the alerts need",
  unless(promtool.obstacle),
  async (t) => {
    const port = await freePort();
    const env = {
      OTEL_METRICS_EXPORTER: "prometheus",
      OTEL_EXPORTER_PROMETHEUS_PORT: String(port),
      OTEL_EXPORTER_PROMETHEUS_HOST: "127.0.0.1",
    };
    const oakum = await new Oakum().up([], env);
    t.after(() => oakum.server.stop());
    const scrape = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    const waitForMetrics = (...patterns) =>
      eventually(async () => {
        const text = (await scrape()).replace(/,?otel_scope_\w+="[^"]*"/g, "").replaceAll("{}", "");
        for (const pattern of patterns) assert.match(text, new RegExp(`^oakum_${pattern}$`, "m"));
        return text;
      });
    const { stderr } = await oakum.run(["apply", "-f", "-", "--wait"], simulatedExample, env);
    assert.doesNotMatch(stderr, /warning/);
    await oakum.run(["get", "cluster", "none"]);
    await waitForMetrics(
      "agents_connected 3",
      'hosts{project="default",state="ready"} 3',
      'machines{project="default",state="ready"} 3',
      'clusters{project="default",state="ready"} 1',
      'leader{service="topology"} 1',
      'queue_depth{controller="cluster"} 0',
      'rpc_calls_total{method="oakum.system.v1.SystemService/GetResource",code="NOT_FOUND"} 1',
      'reconcile_duration_seconds_count{controller="machine",outcome="done"} \\d+',
      'certificate_expiry_timestamp_seconds{holder="agent"} 1\\d{9}',
      'certificate_expiry_timestamp_seconds{holder="ca"} 2\\d{9}',
    );

    await oakum.deleteCluster("shop");
    await oakum.applyManifest(profile({ selector: {}, mode: "observe", packages: { vim: {} } }, "watch"));
    const agent = startSimulatedAgent({ hostname: "own", token: await oakum.json(["token", "create"]) });
    t.after(agent.stop);
    const text = await waitForMetrics(
      'hosts{project="default",state="drifted"} 1',
      'hosts{project="default",state="ready"} 0',
    );
    assert.doesNotMatch(text, /^oakum_clusters.* 1$/m, "what is gone is no longer reported");

    await assertPromtoolAccepts(["check", "metrics"], await scrape());
    const used = new Set(readFileSync(alerts, "utf8").match(/oakum_\w+/g));
    // No drift has been repaired here.
    assert.deepEqual(
      [...used].filter((name) => !text.includes(`\n${name}`)),
      ["oakum_drift_repairs_total"],
    );
  },
);

test(
  "promtool accepts the alerts, and each fires once its problem begins and not before",
  unless(promtool.obstacle),
  async () => {
    await assertPromtoolAccepts(["check", "rules", alerts]);
    // For each alert, a series whose values, one a minute, are fine at first and then go wrong.
    const problems = {
      OakumServiceHasNoLeader: ['oakum_leader{service="topology"}', "1x30 0x60"],
      OakumPausedAfterRestore: ["oakum_paused_after_restore", "0x30 1x60"],
      OakumCallsFail: ['oakum_rpc_calls_total{code="INTERNAL"}', "0x30 0+60x60"],
      OakumReconcilesFail: ['oakum_reconcile_duration_seconds_count{outcome="error",controller="c"}', "0x30 0+6x60"],
      OakumQueueBacklog: ['oakum_queue_depth{controller="c"}', "0x30 500x60"],
      OakumHostsSilent: ['oakum_hosts{project="p",state="silent"}', "0x30 1x60"],
      OakumHostsNotConverging: ['oakum_hosts{project="p",state="failing"}', "0x30 1x60"],
      OakumMachinesFailing: ['oakum_machines{project="p",state="failing"}', "0x30 1x60"],
      OakumDriftKeepsComing: ['oakum_drift_repairs_total{project="p"}', "0x30 0+2x60"],
      OakumClusterNotReady: ['oakum_clusters{project="p",state="not_ready"}', "0x20 1x70"],
      OakumCertificateEndsSoon: ['oakum_certificate_expiry_timestamp_seconds{holder="ca"}', "99999999x30 100000x60"],
      OakumBackupIsOld: ["oakum_last_backup_timestamp_seconds", "0x30 -999999x60"],
    };
    const rules = parse(readFileSync(alerts, "utf8")).groups.flatMap((group) => group.rules);
    assert.deepEqual(
      rules.map(({ alert }) => alert),
      Object.keys(problems),
    );
    const tests = Object.entries(problems).map(([alert, [series, values]]) => ({
      input_series: [{ series, values }],
      interval: "1m",
      promql_expr_test: Object.entries({ "15m": [], "90m": [{ labels: "{}", value: 1 }] }).map(([time, samples]) => ({
        expr: `count(ALERTS{alertname="${alert}",alertstate="firing"})`,
        eval_time: time,
        exp_samples: samples,
      })),
    }));
    const file = join(scratch(), "alerts.test.yaml");
    writeFileSync(file, JSON.stringify({ rule_files: [alerts], tests }));
    await assertPromtoolAccepts(["test", "rules", file]);
  },
);
