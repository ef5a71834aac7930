// A small sample of random moves. test/processes/planner-invariants.test.ts plays a larger one.
import { test } from "node:test";
import { sampleSize } from "../support/sample-size.js";
import { checkRandomMoves } from "./random-moves.js";

test("skew, quorum and budget hold throughout; then the cluster converges, and is quiet", () =>
  checkRandomMoves(sampleSize(4)));
