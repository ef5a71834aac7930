// The dashboard in a real Chromium, at the widths of a desktop and a phone, against `oakum up` with 60 simulated
// machines. The tests build on each other. The tests that need a real host or a frozen server are in
// test/real/dashboard.test.ts.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { after, before, describe } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { Store } from "../../libs/store/store.js";
import { openDashboard } from "../support/dashboard.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";

/** Text that would change the page if it were taken for HTML. */
const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </script>';
const MACHINE = { provider: "lab" };

const provider = (simulated = {}) => resource("Provider", "lab", { type: "simulated", zones: ["a", "b"], simulated });
const cluster = (metadata, spec) => JSON.stringify({ apiVersion: "oakum/v1", kind: "Cluster", metadata, spec });

function prodCluster(version, more = {}) {
  const metadata = { name: "prod", labels: { stage: "live" }, annotations: { note: `${MARKUP}\u202e\u009b` } };
  const workers = {
    deployments: { name: "web", class: "general", replicas: 3 },
    pools: { name: "jobs", class: "batch", replicas: 2, deferUpgrade: true },
  };
  const endpoint = { address: "192.0.2.100", port: 6443 };
  return cluster(metadata, { class: "small", version, endpoint, controlPlane: { replicas: 1 }, workers, ...more });
}

function plainCluster(name, replicas, labels = {}) {
  return cluster(
    { name, labels },
    { class: "plain", workers: { deployments: { name: "front", class: "server", replicas } } },
  );
}

const FLEET = documents(
  provider(),
  profile({}),
  resource("Machine", "solo", { ...MACHINE, profiles: "web" }),
  resource("ClusterClass", "small", {
    provisioner: "kubeadm",
    controlPlane: { machine: MACHINE },
    workers: { deployments: { name: "general", machine: MACHINE }, pools: { name: "batch", machine: MACHINE } },
  }),
  resource("ClusterClass", "plain", {
    provisioner: "plain",
    workers: { deployments: { name: "server", machine: MACHINE } },
  }),
  plainCluster("cache", 3, { stage: "test" }),
  plainCluster("shop", 50),
  prodCluster("1.33.4"),
);

/** Runs in the browser. Returns each badge's contrast with what is behind it, by the formula of WCAG 2. */
function contrastsOf(badges) {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  function luminance(layers) {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const channels = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => value / 255);
    const [red, green, blue] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  return badges.map((badge) => {
    const style = (element) => globalThis.getComputedStyle(element);
    const layers = [];
    for (let element = badge; element; element = element.parentElement) layers.unshift(style(element).backgroundColor);
    const luminances = [luminance(layers), luminance([...layers, style(badge).color])];
    return { tone: badge.classList[1], ratio: (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05) };
  });
}

describe("the dashboard", unless(await installProgram("chromium", "chromium")), () => {
  const test = sequentialTests();
  const oakum = new Oakum();
  let postgres;
  let database;
  let dashboard;
  let url;
  let onBoth;

  const startServer = () => oakum.up(["--database-url", database], { OAKUM_LOG_LEVEL: "warn" });
  const apply = (manifest) => oakum.applyManifest(manifest);
  const machinesOf = (selector) => oakum.names("machines", "-l", selector);
  const scrollOf = ({ page }) => page.evaluate(() => Math.round(globalThis.scrollY));
  const focusOf = ({ page }) => page.locator(":focus").allInnerTexts();

  before(async () => {
    postgres = await startPostgres();
    database = await postgres.newDatabase();
    await startServer();
    dashboard = await openDashboard(oakum);
    ({ url, onBoth } = dashboard);
  });
  after(async () => {
    await Promise.all([dashboard?.close(), oakum.server?.stop()]);
    await postgres?.stop();
  });

  test("the command refuses an outside address, a taken port and an unknown project", async () => {
    const [outside, taken, unknown] = await Promise.all([
      oakum.run(["dashboard", "--listen", "0.0.0.0:0"]),
      oakum.run(["dashboard", "--listen", new URL(url).host]),
      oakum.run(["dashboard", "-p", "nowhere"]),
    ]);
    assert.match(`${outside.code} ${outside.stderr}`, /^2 .*not a loopback address.*ssh -L/);
    assert.match(`${taken.code} ${taken.stderr}`, /^1 .*cannot listen on .*--listen/);
    assert.match(`${unknown.code} ${unknown.stdout}${unknown.stderr}`, /^1 error: there is no Project named "nowhere"/);
  });

  test("the server answers only GET, with the token, under a loopback name", async () => {
    const send = async (target, options = {}) => {
      const [response] = await once(request(new URL(target, url), options).end(), "response");
      response.destroy();
      return response;
    };
    const wrongToken = url.replace(/.\/$/, "x/");

    // Each row has the expected status, the path or URL, and the options of the request.
    for (const [status, target, options] of [
      [200, ""],
      [200, "live", { headers: { host: "localhost:8000" } }],
      [307, url.slice(0, -1)],
      [403, "/"],
      [403, "/live"],
      [403, `${wrongToken}live`],
      [404, "..%2Fguard.js"],
      [405, "live", { method: "POST" }],
      [421, "live", { headers: { host: "dashboard.example" } }],
      [421, "", { headers: { host: "127.0.0.1.example" } }],
    ]) {
      const { statusCode, headers } = await send(target, options);
      assert.equal(statusCode, status, `${target} ${JSON.stringify(options)}`);
      assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'self';/);
    }
  });

  test("an open page shows the fleet as it comes up, marked as simulated", async () => {
    await onBoth(async (screen) => {
      await screen.open();
      await screen.shows(screen.main, /No clusters and no hosts/);
    });
    await oakum.converge(FLEET);
    await onBoth(async (screen) => {
      await screen.shows(screen.row("Clusters", "prod"), /^prod Ready simulated 1\.33\.4 6\/6 ready small$/);
      await screen.shows(screen.row("Hosts in no cluster", "solo"), /^solo Ready simulated/);
      await screen.shows(screen.tile("Machines and hosts ready"), /60\/60/);
    });
  });

  test("a cluster's tree can be filtered, and its annotations are not read as HTML", () =>
    onBoth(async (screen) => {
      await screen.link("prod").click();
      await screen.shows(
        screen.section("Machines"),
        /control-plane .*1\/1 ready prod-control-plane-.*jobs .*2\/2 ready/,
      );
      await screen.shows(screen.section("Labels"), /stage live/);
      assert.equal(await screen.section("Annotations").locator("dd").innerText(), `${MARKUP}\\u202e\\x9b`);

      await screen.filter.fill("JOBS zone=b");
      await screen.shows(
        screen.section("Machines").locator("tr.member"),
        /^prod-jobs-\w+ Ready simulated 1\.33\.4 b \S+$/,
      );
    }));

  test("a filter typed just before a click stays with its own page", () =>
    onBoth(async (screen) => {
      await screen.open();
      // The typing and the click happen in one browser task, so that no pause can come between them.
      await screen.filter.evaluate((input) => {
        input.value = "shop";
        input.dispatchEvent(new Event("input"));
        input.ownerDocument.querySelector("a[href='#cluster=prod']").click();
      });
      await screen.shows(screen.section("Machines"), /prod-web-/);
      assert.deepEqual([await screen.filter.inputValue(), new URL(screen.page.url()).hash], ["", "#cluster=prod"]);

      await screen.page.goBack();
      await screen.lists("Clusters", ["shop"]);
      assert.equal(await screen.filter.inputValue(), "shop");
    }));

  test("back, forward and reload return to the same place, and a new page starts at the top", () =>
    onBoth(async (screen) => {
      const { page } = screen;
      const waitForPage = async (title, scrollPosition) => {
        await screen.shows(page.locator("h1"), title);
        await eventually(async () => assert.equal(await scrollOf(screen), scrollPosition));
      };
      await screen.open("cluster=shop");
      const link = screen.section("Machines").locator("td > a").nth(22);
      await link.evaluate((element) => element.scrollIntoView({ block: "center" }));
      const scrollPosition = await scrollOf(screen);
      assert.ok(scrollPosition > 300, `${scrollPosition}`);

      await link.click();
      await waitForPage(/^shop-front-/, 0);
      await page.evaluate(() => globalThis.scrollTo(0, 40));
      await page.goBack();
      await waitForPage(/^shop /, scrollPosition);
      await page.reload();
      await waitForPage(/^shop /, scrollPosition);
      await page.goForward();
      await waitForPage(/^shop-front-/, 40);

      await page.goBack();
      await waitForPage(/^shop /, scrollPosition);
      await page.locator(".brand").evaluate((brand) => brand.click());
      await waitForPage(/^Fleet/, 0);
      await page.goBack();
      await waitForPage(/^shop /, scrollPosition);

      await screen.link("Next", screen.section("Machines")).click();
      await screen.shows(screen.section("Machines"), /26–50 of 50/);
      assert.ok((await scrollOf(screen)) > 300);
    }));

  test("the focus stays on its link when rows change places, and is never under the header", async () => {
    await onBoth(async (screen) => {
      await screen.open();
      await screen.link("prod").focus();
      await screen.page.keyboard.press("Tab");
    });
    await oakum.ok(["pause", "shop"]);
    await onBoth(async (screen) => {
      await screen.lists("Clusters", ["shop", "cache", "prod"]);
      assert.deepEqual(await focusOf(screen), ["shop"]);
      await screen.page.keyboard.press("Enter");
      await screen.shows(screen.page.locator("h1"), /^shop Paused/);

      const header = await screen.header.boundingBox();
      const links = screen.section("Machines").locator("td > a");
      await links.nth(3).evaluate((element) => {
        element.focus();
        globalThis.scrollBy(0, element.getBoundingClientRect().top - 110);
      });
      for (let presses = 0; presses < 3; presses++) {
        await screen.page.keyboard.press("Shift+Tab");
        const { y } = await screen.page.locator(":focus").boundingBox();
        assert.ok(y >= header.height, `${y} is under a header of ${header.height}`);
      }
    });
    await oakum.ok(["resume", "shop"]);
  });

  test("an upgrade that is held or has no packages shows both versions, and keeps the focus", async () => {
    const [focused] = await machinesOf("oakum/group=jobs");
    await onBoth(async (screen) => {
      await screen.open("cluster=prod");
      await screen.link(focused).focus();
    });
    await apply(documents(provider({ missingVersions: "1.34.3" }), prodCluster("1.34.3", { holdUpgrade: true })));
    await onBoth(async (screen) => {
      await screen.shows(screen.row("Upgrade to 1.34.3", "web"), /1\.33\.4 → 1\.34\.3 0\/3 upgraded/);
      await screen.shows(screen.section("Waiting"), /holdUpgrade/);
      assert.deepEqual(await focusOf(screen), [focused]);

      await screen.link("Fleet").click();
      await screen.shows(screen.row("Clusters", "prod"), /^prod UpgradeHeld simulated 1\.33\.4 → 1\.34\.3 /);
      await screen.filter.fill("1.33.4");
      await screen.lists("Clusters", ["prod"]);
    });
    await apply(prodCluster("1.34.3"));
    await onBoth(async (screen) => {
      await screen.shows(
        screen.section("Waiting"),
        /not in this host's repositories To release it: publish the packages/,
      );
      await screen.shows(screen.row("Clusters", "prod"), /1\.33\.4 → 1\.34\.3 .*0\/6 upgraded/);
    });
  });

  test("a replacement never shows more machines ready than are wanted", async () => {
    const undrainableMachines = await machinesOf("oakum/group=web");
    await onBoth(async (screen) => {
      await screen.open();
      await screen.main.evaluate((main) => {
        globalThis.seen = new Set();
        const recordCounts = () => {
          for (const { textContent } of main.querySelectorAll("td")) {
            for (const [text] of textContent.matchAll(/\d+(\/| of )\d+ (machines? )?ready/g)) globalThis.seen.add(text);
          }
        };
        new globalThis.MutationObserver(recordCounts).observe(main, {
          subtree: true,
          childList: true,
          characterData: true,
        });
      });
    });
    await apply(provider({ undrainableMachines }));
    await onBoth(async (screen) => {
      await screen.shows(screen.section("Waiting"), /cannot be evicted/);
      const seen = await screen.page.evaluate(() => [...globalThis.seen]);
      assert.ok(seen.includes("6/6 ready"), seen.join());
      for (const text of seen) {
        const [ready, wanted] = text.match(/\d+/g).map(Number);
        assert.ok(ready <= wanted, text);
      }
    });
  });

  test("a group's wait links to its machines", () =>
    onBoth(async (screen) => {
      await screen.open();
      await screen.shows(screen.section("Waiting"), /To release it: remove deferUpgrade from jobs/);
      await screen.link("prod/jobs", screen.section("Waiting")).click();
      await screen.lists("Machines", await machinesOf("oakum/group=jobs"));
    }));

  test("a held host of a settled cluster is on the fleet's page with its reason, and its own page has its events", async () => {
    const [held] = await machinesOf("oakum/cluster=shop");
    await onBoth((screen) => screen.open());
    await oakum.ok(["host", "hold", held, "--reason", MARKUP]);
    await onBoth(async (screen) => {
      await screen.shows(screen.row("Held hosts", held), /Held shop .*held by admin: <img src=x .*<\/script>$/);
      await screen.shows(screen.row("Clusters", "shop"), /1 held/);
      await screen.tile("Hosts held").click();
      await screen.shows(screen.section("Machines in clusters").locator(".badge.resting"), /^Held$/);
      await screen.link(held).click();
      await screen.shows(screen.page.locator("h1"), / Held simulated$/);
      await screen.shows(screen.section("Events"), /HoldRequested admin \w+ ago \d{4}-\S+Z held by admin: <img/);
      assert.equal(await screen.main.locator("img, script, b:text('bold')").count(), 0);
    });
    await oakum.ok(["host", "unhold", held]);
    await onBoth((screen) => screen.shows(screen.section("Events"), /HoldLifted admin .*HoldRequested/));
  });

  test("drift is listed, and a filter that hides it says so", async () => {
    const [drifted, other] = await machinesOf("oakum/cluster=shop");
    const selector = { matchLabels: { "oakum/host": drifted } };
    await apply(profile({ mode: "observe", selector, packages: { curl: {} } }, "audit"));
    await onBoth(async (screen) => {
      await screen.open("cluster=shop");
      await screen.shows(screen.row("Drift", drifted), /only observed install package curl/);
      await screen.filter.fill(other);
      await screen.shows(screen.section("Drift"), /No matching host .* The filter hides 1 drifted host/);
      await screen.link("Clear the filter").click();
      await screen.lists("Drift", [drifted]);
      await screen.link("Fleet").click();
      await screen.tile("Hosts with drift").click();
      await screen.lists("Machines in clusters", [drifted]);
      await screen.tile("Clusters ready").click();
      await screen.shows(screen.main.locator("h2"), /^Clusters Waiting /);
      await screen.tile("Machines and hosts ready").click();
      await screen.shows(screen.main.locator("h2"), /^Machines in clusters Hosts in no cluster /);
    });
  });

  test("long lists of drift are paged, and repairs are found among many events and are not read as HTML", async () => {
    const packages = Object.fromEntries("abcdefghijkl".split("").map((letter) => [`tool-${letter}`, {}]));
    await apply(profile({ mode: "observe", packages }));
    await oakum.ok(["host", "hold", "solo", "--reason", "audit"]);
    // Nothing outside a simulated host can change it, so its repairs are recorded here as the hub records them.
    const store = await Store.open(database);
    const subject = { kind: "Host", ...(await store.get(kinds.host, "default", "solo")).metadata };
    const changed = Array.from({ length: 120 }, () => ({ subject, reason: "Changed", message: "no repair" }));
    const repair = (message) => ({ subject, reason: "DriftRepaired", message });
    await store
      .commit({ writes: [], events: [repair("first"), ...changed, repair(MARKUP)] })
      .finally(() => store.close());
    await onBoth(async (screen) => {
      await screen.open("filter=solo");
      await screen.shows(screen.section("Drift"), /solo held install package tool-a.*1–10 of 12/);
      await screen.shows(screen.section("Waiting"), /To release it: oakum host unhold solo/);
      await screen.link("Next", screen.section("Drift")).click();
      await screen.shows(screen.section("Drift"), /tool-l.*11–12 of 12/);
      await screen.shows(screen.section("Drift repaired"), /solo \w+ ago \S+ <img.* solo \w+ ago \S+ first$/);
      assert.equal(await screen.main.locator("img, script, b:text('bold')").count(), 0);
    });
  });

  test("while the dashboard is frozen the page shows the age of its data, and afterwards it is live again", async () => {
    await onBoth(async (screen) => {
      await screen.open();
      await screen.shows(screen.status, /^Live$/);
    });
    dashboard.child.kill("SIGSTOP");
    await oakum.ok(["pause", "cache"]);
    await onBoth(async (screen) => {
      await screen.shows(screen.header, /Not live This data is \d\d s old\. The dashboard does not answer/);
      assert.doesNotMatch(await screen.row("Clusters", "cache").innerText(), /paused/i);
    });
    dashboard.child.kill("SIGCONT");
    await onBoth(async (screen) => {
      await screen.shows(screen.status, /^Live$/);
      await screen.shows(screen.section("Waiting"), /Paused Cluster cache/);
      assert.equal(await screen.page.getByRole("alert").count(), 0);
    });
  });

  // A drain counts as failing after 30 s. The replacement's drain has been refused that long during the tests above.
  test("a drain that keeps being refused is counted as failing, with its remedy", () =>
    onBoth(async (screen) => {
      await screen.open();
      await screen.shows(screen.section("Failing or silent").locator(".badge.failing"), /^DrainBlocked$/);
      await screen.shows(
        screen.section("Failing or silent"),
        /cannot be evicted.* What to do: .*force-drain prod-web-/,
      );
      await screen.shows(screen.tile("Failing or silent").locator("b.failing"), /^1$/);
    }));

  test("name, state and version are together on the screen, and nothing overflows it", () =>
    onBoth(async (screen) => {
      const { width } = screen.page.viewportSize();
      for (const address of ["", "cluster=prod", "machine=solo"]) {
        await screen.open(address);
        const outside = await screen.page
          .locator("nav *, main *")
          .evaluateAll(
            (elements, right) =>
              elements.filter((each) => each.getBoundingClientRect().right > right).map((each) => each.outerHTML),
            width,
          );
        assert.deepEqual(outside, []);

        const scrolling = await screen.page
          .locator("section")
          .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).length);
        assert.equal(scrolling, 0);

        if (address === "machine=solo") continue;
        const row = address ? screen.section("Machines").locator("tr.member").first() : screen.row("Clusters", "prod");
        const name = await row.locator("a").boundingBox();
        for (const part of [row.locator(".badge").first(), row.getByText(/1\.3\d\.\d$/).first()]) {
          assert.ok(Math.abs((await part.boundingBox()).y - name.y) < 70);
        }
        assert.ok((await screen.page.locator("progress").first().boundingBox()).width >= 100);
      }
    }));

  test("a dead worker is counted and red, with a remedy, and the filter finds it by state, zone and cluster's label", async () => {
    const findMachineInZoneB = async (selector) =>
      (await oakum.list("machines", "-l", selector)).find(({ status }) => status.zone === "b").metadata.name;
    const worker = await findMachineInZoneB("oakum/group=jobs");
    const other = await findMachineInZoneB("oakum/cluster=cache");
    await apply(provider({ deadMachines: [worker, other] }));
    await onBoth(async (screen) => {
      await screen.open();
      await screen.lists("Failing or silent", [other, worker]);
      await screen.shows(screen.tile("Failing or silent").locator("b.failing"), /^2$/);
      await screen.shows(screen.row("Failing or silent", worker), /What to do: \w/);
      await screen.shows(screen.row("Clusters", "prod").locator(".badge.failing"), /1 failing/);
      const badge = screen.row("Failing or silent", worker).locator(".badge").first();
      const colour = await badge.evaluate((element) => globalThis.getComputedStyle(element).color);
      const [red, green, blue] = colour.match(/\d+/g).map(Number);
      assert.ok(red > 2 * green && red > 2 * blue, colour);

      await screen.tile("Failing or silent").click();
      await screen.lists("Machines in clusters", [other, worker]);
      await screen.filter.fill("failing zone=b stage=live");
      await screen.lists("Machines in clusters", [worker]);
      await screen.filter.fill("ready cluster=cache");
      await screen.lists(
        "Machines in clusters",
        (await machinesOf("oakum/cluster=cache")).filter((name) => name !== other),
      );

      await screen.open(`machine=${worker}`);
      await screen.shows(
        screen.section("Drift"),
        new RegExp(`^Drift Drift on ${worker} is unknown while its agent is silent.$`),
      );
      await screen.shows(screen.section("Events").locator(".badge.failing"), /AgentSilent/);
    });
  });

  test("every kind of badge has a contrast of 4.5:1, light and dark, on every background", () =>
    onBoth(async (screen) => {
      await screen.open("cluster=prod");
      // The page never shows every kind of badge on every background, so each kind is added beside each badge.
      await screen.main.evaluate((main) => {
        for (const badge of main.querySelectorAll(".badge")) {
          for (const tone of ["ready", "working", "resting", "failing", "simulated"]) {
            badge.after(Object.assign(badge.cloneNode(true), { className: `badge ${tone}` }));
          }
        }
      });
      for (const colorScheme of ["dark", "light"]) {
        await screen.page.emulateMedia({ colorScheme });
        const contrasts = await screen.page.locator(".badge").evaluateAll(contrastsOf);
        assert.equal(new Set(contrasts.map(({ tone }) => tone)).size, 5);
        assert.deepEqual(
          contrasts.filter(({ ratio }) => !(ratio >= 4.5)),
          [],
          colorScheme,
        );
      }
    }));

  test("the page has loaded nothing from elsewhere, and has not violated its content security policy", () => {
    assert.deepEqual(dashboard.errors, []);
    assert.deepEqual(
      dashboard.requestedUrls.filter((each) => !each.startsWith(url)),
      [],
    );
  });

  test("the page says when oakum has stopped, recovers on another port, and says when the dashboard has stopped", async () => {
    await onBoth((screen) => screen.open());
    await oakum.server.stop();
    await onBoth(async (screen) => {
      await screen.shows(screen.header, /Not live This data is \d+ s old\. Lost the connection to oakum/);
      await screen.shows(screen.section("Clusters"), /prod/);
    });
    await startServer();
    await apply(resource("Machine", "later", MACHINE));
    await onBoth(async (screen) => {
      await screen.shows(screen.section("Hosts in no cluster"), /later/);
      await screen.shows(screen.status, /^Live$/);
    });
    dashboard.child.kill("SIGINT");
    assert.deepEqual(await once(dashboard.child, "exit"), [0, null]);
    await onBoth((screen) => screen.shows(screen.header, /Not live .*The dashboard has stopped/));
  });
});
