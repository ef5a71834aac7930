import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import {
  filesOption,
  outputOption,
  parseDuration,
  projectOption,
  timeoutOption,
  yesOption,
} from "../../program/options.js";

const DESCRIPTION = "work with one host";
const OPTIONAL_NAME = "the host's name; it can be left out on the host itself";

const planHost = new Command("plan")
  .description("show what HostProfiles would change on this machine, without a server")
  .addOption(filesOption())
  .addOption(outputOption());

addExamples(planHost, { "See how this machine differs from a profile": "sudo oakum host plan -f profile.yaml" });

const applyToHost = new Command("apply")
  .description("apply HostProfiles to this machine, without a server")
  .addOption(filesOption())
  .addOption(outputOption())
  .addOption(timeoutOption("how long to wait for another program to release the package lock"));

addExamples(applyToHost, { "Apply a profile to this machine": "sudo oakum host apply -f profile.yaml" });

const holdHost = new Command("hold")
  .description("stop all changes to a host; on the host itself, this works without the server")
  .argument("[name]", OPTIONAL_NAME)
  .requiredOption("--reason <text>", "why the host is held, for whoever looks at it next")
  .option("--for <duration>", "lift the hold automatically after this long", parseDuration)
  .option("--drain", "on a Kubernetes node, also drain it and wait until its pods have left; this needs the server")
  .addOption(timeoutOption("how long --drain waits"))
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(holdHost, {
  "Stop oakum from changing a host for two hours": 'oakum host hold web-1 --reason "debugging nginx" --for 2h',
  "Also move a node's pods away": 'oakum host hold prod-web-4pn89 --reason "new firmware" --drain',
  "Hold the host that you are logged in to": 'sudo oakum host hold --reason "replacing a disk"',
});

const unholdHost = new Command("unhold")
  .description("show what a held host's agent will change, and lift the hold")
  .argument("[name]", OPTIONAL_NAME)
  .addOption(yesOption("do not ask for confirmation, even on a terminal"))
  .option("--dry-run", "show the changes, but keep the hold")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(unholdHost, {
  "See what the agent would change": "oakum host unhold web-1 --dry-run",
  "Lift the hold": "oakum host unhold web-1",
});

const enrolHost = new Command("enrol")
  .description("enrol this machine's agent, using the join token in OAKUM_JOIN_TOKEN")
  .requiredOption("--hub <host:port>", "the hub's address")
  .requiredOption("--public-hub <host:port>", "the address of the hub's public listener")
  .option("--replace", "replace the identity that the agent already has")
  .option("--without-systemd", "enrol a container without systemd, in which you keep `oakum agent` running yourself");

addExamples(enrolHost, {
  "Run this as root, with the token in OAKUM_JOIN_TOKEN":
    "oakum host enrol --hub oakum.example.com:7443 --public-hub oakum.example.com:7444",
});

const showLeftovers = new Command("leftovers").description("list what stays on this machine if the agent is removed");

addExamples(showLeftovers, { "Check before you remove the agent": "sudo oakum host leftovers" });

const labelHost = new Command("label")
  .description("set and remove a host's labels")
  .argument("<name>", "the host's name")
  .argument("<label...>", "KEY=VALUE sets a label, and KEY- removes one")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(labelHost, {
  "Set the label role, and remove the label canary": "oakum host label web-1 role=web canary-",
});

export type HostPlanOptions = OptionsOf<typeof planHost>;
export type HostApplyOptions = OptionsOf<typeof applyToHost>;
export type HoldOptions = OptionsOf<typeof holdHost>;
export type UnholdOptions = OptionsOf<typeof unholdHost>;
export type HostEnrolOptions = OptionsOf<typeof enrolHost>;
export type LabelOptions = OptionsOf<typeof labelHost>;

/**
 * The subcommands that work without a server. The agent's package has only these, and runs them with `run-locally.ts`.
 */
export const localHostCommands = defineGroup("host", DESCRIPTION, {
  planHost,
  applyToHost,
  holdHost,
  unholdHost,
  enrolHost,
  showLeftovers,
});

export const hostCommands = defineGroup("host", DESCRIPTION, { ...localHostCommands.subcommands, labelHost });
