#!/usr/bin/env node
import { buildProgram } from "./program/build.js";
import { runProgram } from "./program/run.js";

await runProgram(buildProgram());
