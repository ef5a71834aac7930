// The peer: kube-apiserver on etcd, storing a custom resource, with its rate limits lifted.
import { spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:http2";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { condaTool } from "../support/tools.js";

const THINGS = "/apis/example.com/v1/namespaces/default/things";
const SPEC_SCHEMA = { type: "object", properties: { text: { type: "string" } } };
const DEFINITION = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "things.example.com" },
  spec: {
    group: "example.com",
    scope: "Namespaced",
    names: { plural: "things", kind: "Thing" },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", properties: { spec: SPEC_SCHEMA } } },
      },
    ],
  },
};

async function findPeerProgram(name, pinned) {
  const { path, obstacle } = await condaTool(name, pinned);
  if (obstacle) throw new Error(`this benchmark needs its peer: ${obstacle}`);
  return path;
}

export class ApiServer {
  name = "kube-apiserver";
  children = [];
  #token = randomUUID();
  #versions = new Map();
  #sessions = [];
  #connect;

  #spawn(path, args) {
    const child = spawn(path, args, { stdio: "ignore" });
    process.on("exit", () => child.kill("SIGKILL"));
    this.children.push(child);
  }

  async start() {
    const folder = scratch();
    const port = await freePort();
    const etcdPort = await freePort();
    const peerPort = await freePort();
    const etcd = `http://127.0.0.1:${etcdPort}`;

    const key = join(folder, "key");
    const tokens = join(folder, "tokens");
    writeFileSync(
      key,
      generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" }),
    );
    writeFileSync(tokens, `${this.#token},admin,admin,system:masters\n`);

    this.#spawn(await findPeerProgram("etcd", "etcd=3.4.16"), [
      `--data-dir=${folder}/etcd`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
      `--quota-backend-bytes=${2 ** 33}`,
    ]);
    this.#spawn(await findPeerProgram("kube-apiserver", "kubernetes-server=1.32.3"), [
      `--etcd-servers=${etcd}`,
      `--cert-dir=${folder}`,
      "--bind-address=127.0.0.1",
      `--secure-port=${port}`,
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.96.0.0/24",
      `--token-auth-file=${tokens}`,
      "--authorization-mode=RBAC",
      "--service-account-issuer=https://example.com",
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      "--enable-priority-and-fairness=false",
      "--max-requests-inflight=0",
      "--max-mutating-requests-inflight=0",
    ]);

    this.#connect = async () => {
      const session = connect(`https://127.0.0.1:${port}`, { ca: readFileSync(join(folder, "apiserver.crt")) });
      await once(session, "connect");
      this.#sessions.push(session.on("error", () => {}));
      return session;
    };

    await eventually(this.#connect, 120_000);
    await eventually(() => this.#call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", DEFINITION));
    await eventually(() => this.put("first", ""));
    return this;
  }

  #request(session, method, path) {
    const headers = { authorization: `Bearer ${this.#token}`, "content-type": "application/json" };
    return session.request({ ":method": method, ":path": path, ...headers });
  }

  #call(method, path, body) {
    return new Promise((resolve, reject) => {
      let reply = "";
      this.#request(this.#sessions[0], method, path)
        .setEncoding("utf8")
        .on("data", (chunk) => (reply += chunk))
        .on("error", reject)
        .on("end", () => {
          const answer = reply.startsWith("{") ? JSON.parse(reply) : { kind: "Status" };
          if (answer.kind === "Status") reject(new Error(`${method} ${path}: ${reply}`));
          else resolve(answer);
        })
        .end(body && JSON.stringify(body));
    });
  }

  /** Creates or updates the object of this name. */
  async put(name, text) {
    const resourceVersion = this.#versions.get(name);
    const thing = { apiVersion: "example.com/v1", kind: "Thing", metadata: { name, resourceVersion }, spec: { text } };
    const { metadata } = await (resourceVersion
      ? this.#call("PUT", `${THINGS}/${name}`, thing)
      : this.#call("POST", THINGS, thing));
    this.#versions.set(name, metadata.resourceVersion);
  }

  /**
   * Calls `onWrite` with the text of each write, until the signal aborts. It resumes the watch, which the server ends
   * under load.
   */
  async watch(onWrite, signal) {
    const session = await this.#connect();
    let version = Math.max(...[...this.#versions.values()].map(Number));
    while (!signal.aborted) {
      const stream = this.#request(session, "GET", `${THINGS}?watch=true&resourceVersion=${version}`).end();
      for await (const line of createInterface({ input: stream, signal })) {
        const { type, object } = JSON.parse(line);
        if (type === "ERROR") throw new Error(line);
        version = object.metadata.resourceVersion;
        onWrite(object.spec.text);
      }
      stream.close();
    }
  }

  async stop() {
    for (const session of this.#sessions) session.destroy();
    await Promise.all(this.children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }
}
