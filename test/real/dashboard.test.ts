// The dashboard in Chromium, with a real host, and with a server and a database that hang.
import { after, before, describe } from "node:test";
import { BROWSER_TIMEOUT_MS, openDashboard } from "../support/dashboard.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { startPostgres } from "../support/postgres.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { startFreezingProxy } from "../support/tcp-postgres.js";

describe("the dashboard", await withRealHosts("chromium", "chromium"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let postgres;
  let proxy;
  let host;
  let dashboard;

  before(async () => {
    postgres = await startPostgres();
    proxy = await startFreezingProxy(postgres.port);
    [host] = await lab.start(1, { OAKUM_DATABASE_URL: proxy.url });
    await lab.convergeProfile({ files: { "/etc/motd": { content: "Welcome\n" } } });
    dashboard = await openDashboard(lab);
  });
  after(async () => {
    await dashboard?.close();
    await lab.stop().finally(() => {
      proxy.stop();
      return postgres.stop();
    });
  });

  test("a file that is edited on a host is listed as repaired, on every page that covers the host", async () => {
    await dashboard.onBoth(async (screen) => {
      await screen.open();
      await screen.shows(screen.section("Drift repaired"), /No recent repairs/);
    });
    await host.sh("echo defaced > /etc/motd");
    await dashboard.onBoth(async (screen) => {
      const repair = /\w+ ago \S+Z write file \/etc\/motd/;
      await screen.shows(screen.row("Drift repaired", host.name), repair);
      for (const name of ["shop", host.name]) {
        await screen.link(name).click();
        await screen.shows(screen.page.locator("h1"), new RegExp(`^${name} `));
        await screen.shows(screen.row("Drift repaired", host.name), repair);
      }
      await screen.shows(screen.section("Events"), new RegExp(`DriftRepaired agent:${host.name} `));
    });
  });

  /** Each outage has a function that begins it, and one that ends it. */
  const outages = {
    "oakum is frozen": [() => process.kill(lab.server.pid, "SIGSTOP"), () => process.kill(lab.server.pid, "SIGCONT")],
    "the database is frozen": [() => proxy.freezeAll(), () => proxy.reset()],
    "the database is gone": [
      () => proxy.stop(),
      async () => (proxy = await startFreezingProxy(postgres.port, proxy.port)),
    ],
  };
  for (const [outage, [begin, end]] of Object.entries(outages)) {
    test(`while ${outage}, pages are not live but still open, and afterwards they follow changes again`, async () => {
      await dashboard.onBoth(async (screen) => {
        await screen.open();
        await screen.shows(screen.status, /^Live$/);
      });
      begin();
      await dashboard
        .onBoth(async (screen) => {
          await screen.shows(screen.header, /Not live This data is \d+ s old\. Lost the connection to oakum/);
          await screen.link("shop").click();
          await screen.lists("Machines", [host.name]);
          await screen.shows(screen.status, /^Not live$/);
        })
        .finally(end);
      await dashboard.onBoth((screen) => screen.shows(screen.status, /^Live$/));
      await eventually(() => lab.ok(["host", "hold", host.name, "--reason", outage]), BROWSER_TIMEOUT_MS);
      await dashboard.onBoth((screen) => screen.shows(screen.section("Held hosts"), new RegExp(outage)));
    });
  }
});
