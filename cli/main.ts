#!/usr/bin/env node
import { program } from "./oakum.js";
import { runProgram } from "./program/run.js";

await runProgram(program);
