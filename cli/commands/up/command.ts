import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { serverCommand } from "../../program/options.js";

export const upCommand = serverCommand("up").description(
  "run all three services in one process, using the embedded database by default",
);

addExamples(upCommand, {
  "Run oakum so that only this machine can reach it": "oakum up",
  "Let agents on other machines reach it": "oakum up --listen 0.0.0.0:7443 --advertise oakum.example.com",
});

export type UpOptions = OptionsOf<typeof upCommand>;
