import assert from "node:assert/strict";
import { runSimulatedAgent } from "../../services/node-agent/agent/simulated.js";
import { eventually } from "./eventually.js";
import { scratch } from "./scratch.js";

/** Reads the hub's two addresses from the shell command that `oakum token create` prints. */
function hubAddressesOf({ command }) {
  const [, address, publicAddress] = /'(\S+)' '(\S+)'$/.exec(command);
  return { address, publicAddress };
}

/**
 * Runs the real agent on a simulated host, in the test's own process. `token` is what `oakum token create -o json`
 * printed. The agent dials the hub that the token names, unless `hub` gives other addresses.
 */
export function startSimulatedAgent({ hostname, token, hub = hubAddressesOf(token), stateDir = scratch(), nowMs }) {
  const errors = [];
  const log = { info() {}, warn: ({ error }) => errors.push(error) };
  const stopping = new AbortController();
  const options = { hostname, stateDir, log, nowMs, joinToken: token.token, findHub: async () => hub };
  const running = runSimulatedAgent(options, stopping.signal);
  const agent = {
    stateDir,
    waitForLoggedError: (pattern) => eventually(() => assert.match(errors.join("\n"), pattern)),
    async stop() {
      stopping.abort();
      await running;
    },
  };
  return agent;
}
