// Runs the tutorials that use real hosts. The others are in test/integration/tutorials.test.ts.
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { hostScratch, withRealHosts } from "../support/hosts.js";
import { readPage } from "../support/manual.js";
import { Oakum } from "../support/oakum.js";
import { findTutorials, followTutorial } from "../support/tutorial.js";

describe("the tutorials on real hosts", await withRealHosts("curl", "curl"), () => {
  const oakum = new Oakum(join(hostScratch(), "data"));
  after(() => oakum.server?.stop());

  for (const path of findTutorials().onRealHosts) {
    test(`${path} works as written`, () => followTutorial(readPage(path), oakum));
  }
});
