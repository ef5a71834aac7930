// Runs the tutorials that use real hosts. The others are in test/integration/tutorials.test.ts.
import { describe, test } from "node:test";
import { hostScratch, withRealHosts } from "../support/hosts.js";
import { readPage } from "../support/manual.js";
import { findTutorials, followTutorial } from "../support/tutorial.js";

describe("the tutorials on real hosts", await withRealHosts("curl", "curl"), () => {
  for (const path of findTutorials().onRealHosts) {
    test(`${path} works as written`, () => followTutorial(readPage(path), hostScratch()));
  }
});
