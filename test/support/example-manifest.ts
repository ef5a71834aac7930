// The example manifest that many tests start from.
import { readFileSync } from "node:fs";
import { packageFile } from "../../libs/base/package-files.js";

/** The text of examples/web-hosts.yaml: three local hosts in the cluster `shop`. */
export const example = readFileSync(packageFile("examples/web-hosts.yaml"), "utf8");

/** The same manifest with simulated hosts, which need no root. */
export const simulatedExample = example.replace("type: local", "type: simulated");
