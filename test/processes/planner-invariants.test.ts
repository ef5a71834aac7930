// A sample of random moves that is too slow for test/simulation/invariants.test.ts.
import { test } from "node:test";
import { checkRandomMoves } from "../simulation/random-moves.js";
import { sampleSize } from "../support/sample-size.js";

test("skew, quorum and budget hold throughout; then the cluster converges, and is quiet", () =>
  checkRandomMoves(sampleSize(30)));
