import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { serverCommand } from "../../program/options.js";

export const serveCommand = serverCommand("serve")
  .description("run one service, using a Postgres server")
  .argument("<service>", "the service to run: topology, provisioner or node-agent");

addExamples(serveCommand, {
  "Run the topology service":
    "oakum serve topology --database-url postgres://oakum@db.example.com/oakum --listen 0.0.0.0:7443 --advertise topology.example.com",
});

export type ServeOptions = OptionsOf<typeof serveCommand>;
