// moto, a stand-in for AWS's APIs, on loopback.
import { spawn } from "node:child_process";
import { eventually } from "./eventually.js";
import { freePort } from "./ports.js";
import { condaTool } from "./tools.js";

/** moto accepts any key. Tests give one all the same, so that no SDK goes looking for real credentials. */
export const MOTO_ENVIRONMENT = {
  AWS_ACCESS_KEY_ID: "testing",
  AWS_SECRET_ACCESS_KEY: "testing",
  AWS_REGION: "us-east-1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
};

/** Resolves to `{ path }` of moto's server, or to `{ obstacle }`. */
export const motoProgram = () => condaTool("moto_server", "moto");

/** Starts moto. Resolves to its `url`, and to a function that stops it. */
export async function startMoto(program) {
  const port = await freePort();
  const child = spawn(program, ["--host", "127.0.0.1", "--port", String(port)], { stdio: "ignore" });
  const url = `http://127.0.0.1:${port}`;
  await eventually(() => fetch(`${url}/moto-api/data.json`), 60_000);
  return { url, stop: () => child.kill() };
}
