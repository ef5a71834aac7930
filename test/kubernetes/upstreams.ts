// Stand-ins for pkgs.k8s.io and registry.k8s.io. They listen on loopback, so by default only the hub can reach them.
import { once } from "node:events";
import { cpSync, createReadStream, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { basename, join, normalize } from "node:path";
import { digestOf } from "../../libs/base/digest.js";
import { withLock } from "../../libs/base/file-lock.js";
import { packageFile } from "../../libs/base/package-files.js";
import { minorName } from "../../libs/model/kubernetes/package-sources.js";
import { Signer } from "../support/repository.js";
import { scratch } from "../support/scratch.js";
import { cached } from "../support/tool-cache.js";
import { downloadDebs } from "./binaries.js";
import { pushBusybox, pushKubernetesImages } from "./images.js";
import { buildRepository, kubernetesPackages } from "./packages.js";
import { loginSettings, startRegistry } from "./registry.js";

/** The last three minors that conda-forge has. */
export const OLDEST = "1.32.3";
export const OLDER = "1.33.4";
export const NEWEST = "1.34.3";

/**
 * Resolves to the cache of packages and images. Its name depends on the code that builds them, so it never goes
 * stale.
 */
function materialsFolder() {
  const recipe = ["binaries", "images", "packages"].map((name) =>
    readFileSync(packageFile(`test/kubernetes/${name}.ts`), "utf8"),
  );
  return cached(`kubernetes-upstreams-${digestOf(recipe).slice(0, 12)}`, async (draft) => {
    for (const name of ["packages", "images", "done"]) mkdirSync(join(draft, name), { recursive: true });
    const signer = await new Signer().make();
    cpSync(signer.home, join(draft, "gnupg"), { recursive: true, filter: (path) => !basename(path).startsWith("S.") });
    writeFileSync(join(draft, "key.asc"), await signer.publicKey());
  });
}

/** Returns a server for the packages. Like pkgs.k8s.io, it answers with a redirect to the file. */
function servePackages(folder) {
  return createServer((request, response) => {
    const path = normalize(decodeURIComponent(request.url));
    if (!path.startsWith("/files/")) return response.writeHead(302, { location: `/files${request.url}` }).end();
    const file = join(folder, path.slice("/files/".length));
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return response.writeHead(404).end();
    createReadStream(file).pipe(response.writeHead(200, { "content-length": stats.size }));
  });
}

export class Upstreams {
  #servers = [];
  #registries = [];
  #folder;
  #registry;
  #packagesPort;

  /** Builds whatever these versions still lack, and serves all that has been built. */
  async start(versions) {
    this.#folder = await materialsFolder();
    this.key = readFileSync(join(this.#folder, "key.asc"), "utf8");
    this.#registry = await startRegistry(join(this.#folder, "images"));
    this.#registries.push(this.#registry);
    await this.#buildOnce("busybox", () => pushBusybox(this.#registry.url));
    for (const version of versions) await this.#buildOnce(version, () => this.#addVersion(version));
    this.#packagesPort = await this.#listen(servePackages(join(this.#folder, "packages")), "127.0.0.1");
    return this;
  }

  async stop() {
    for (const server of this.#servers.splice(0)) server.close().closeAllConnections?.();
    for (const registry of this.#registries.splice(0)) await registry.stop();
  }

  /** Returns a Project's `kubernetes` field. An `address` other than loopback must have been passed to `expose`. */
  sources(address = "127.0.0.1") {
    const mirror = `http://${address}:${this.#registry.port}`;
    return {
      packages: { url: `http://${address}:${this.#packagesPort}`, key: this.key },
      registries: { "registry.k8s.io": { mirror }, "example.com": { mirror } },
    };
  }

  /** Also serves on the hosts' gateway, for hosts that fetch without the hub. */
  async expose(address) {
    for (const port of [this.#registry.port, this.#packagesPort]) await this.#relay(address, port);
  }

  /** Serves the same images with TLS, to the user `nodes` alone. Resolves to most of a Project's entry for it. */
  async privateRegistry(password, address = "127.0.0.1") {
    const { ca, settings } = await loginSettings("nodes", password, address);
    const registry = await startRegistry(join(this.#folder, "images"), settings);
    this.#registries.push(registry);
    if (address !== "127.0.0.1") await this.#relay(address, registry.port);
    return { mirror: `https://${address}:${registry.port}`, ca, username: "nodes" };
  }

  /** Resolves to a profile's repository with the containerd of Debian testing, and to that containerd's version. */
  async newContainerd(address) {
    const folder = join(this.#folder, "packages/containerd");
    await this.#buildOnce("containerd", async () => {
      for (const path of await downloadDebs(scratch("/var/tmp"), "forky", ["containerd"])) {
        cpSync(path, join(folder, basename(path)));
      }
      await buildRepository(folder, [], this.#signer());
    });
    const [, version] = /^Version: (.*)$/m.exec(readFileSync(join(folder, "Packages"), "utf8"));
    return { version, repository: { url: `${this.sources(address).packages.url}/containerd/`, key: this.key } };
  }

  #signer() {
    return Object.assign(new Signer(), { home: join(this.#folder, "gnupg") });
  }

  async #addVersion(version) {
    const repository = join(this.#folder, `packages/core:/stable:/v${minorName(version)}/deb`);
    await buildRepository(repository, await kubernetesPackages(version), this.#signer());
    await pushKubernetesImages(this.#registry.url, version);
  }

  #buildOnce(name, build) {
    const marker = join(this.#folder, "done", name);
    return withLock(join(this.#folder, "lock"), undefined, async () => {
      if (existsSync(marker)) return;
      await build();
      writeFileSync(marker, "");
    });
  }

  #relay(address, port) {
    const relay = createTcpServer((inbound) => {
      const outbound = connect(port, "127.0.0.1");
      inbound.on("error", () => outbound.destroy());
      outbound.on("error", () => inbound.destroy());
      inbound.pipe(outbound).pipe(inbound);
    });
    return this.#listen(relay, address, port);
  }

  async #listen(server, address, port = 0) {
    this.#servers.push(server);
    await once(server.listen(port, address), "listening");
    return server.address().port;
  }
}
