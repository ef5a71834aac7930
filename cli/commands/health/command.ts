import { Command } from "@commander-js/extra-typings";
import { addExamples } from "../../program/examples.js";

export const healthCommand = new Command("health")
  .description("check that one oakum process is serving, as a health check for a container or a load balancer")
  .argument("[address]", "the process's address, as HOST:PORT (default: the address in client.yaml)");

addExamples(healthCommand, {
  "Check the process that client.yaml names": "oakum health",
  "Check another process": "oakum health 127.0.0.1:7445",
});
