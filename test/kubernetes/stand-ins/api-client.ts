import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { parse } from "yaml";

export function readKubeconfig(path) {
  const { clusters, users } = parse(readFileSync(path, "utf8"));
  const fields = { ...clusters[0].cluster, ...users[0].user };
  const pem = (key) => (fields[key] ? readFileSync(fields[key]) : Buffer.from(fields[`${key}-data`] ?? "", "base64"));
  const [ca, cert, key] = ["certificate-authority", "client-certificate", "client-key"].map(pem);
  return { server: fields.server, token: fields.token, ca, ...(cert.length > 0 && { cert, key }) };
}

export class ApiClient {
  constructor({ server, token, ...tls }) {
    this.server = server;
    this.headers = token ? { authorization: `Bearer ${token}` } : {};
    this.agent = new Agent({ ...tls, keepAlive: true });
  }

  #send(method, path, body, timeout) {
    const type = method === "PATCH" ? "application/strategic-merge-patch+json" : "application/json";
    const text = body ? JSON.stringify(body) : "";
    const headers = { ...this.headers, "content-type": type, "content-length": Buffer.byteLength(text) };
    return new Promise((resolve, reject) => {
      const sent = request(this.server + path, { method, headers, agent: this.agent, timeout }, resolve);
      // The address may have moved to another host, and then every connection is dead, the watch's too.
      sent.on("timeout", () => this.agent.destroy());
      sent.on("error", reject).end(text);
    });
  }

  /** Resolves to undefined if there is no such object. */
  async call(method, path, body) {
    const response = await this.#send(method, path, body, 8_000);
    const text = Buffer.concat(await response.toArray()).toString();
    if (response.statusCode === 404) return undefined;
    if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${response.statusCode} ${text.slice(0, 400)}`);
    return JSON.parse(text);
  }

  /** Calls `changed` for each event until the server ends the watch. */
  async watch(path, resourceVersion, changed) {
    const query = `&watch=true&timeoutSeconds=30&resourceVersion=${resourceVersion}`;
    let rest = "";
    for await (const text of (await this.#send("GET", path + query, undefined, 35_000)).setEncoding("utf8")) {
      const lines = (rest + text).split("\n");
      rest = lines.pop();
      for (const line of lines) changed(JSON.parse(line));
    }
  }
}
