import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./basics.js";

const DAY_S = 86_400;

/** A throwaway OpenPGP key, made a month ago, so that it can also have expired since. */
export class Signer {
  home = scratch();

  async gpg(args, { daysAgo = 0, input } = {}) {
    const time = `--faked-system-time=${Math.floor(Date.now() / 1000) - daysAgo * DAY_S - 60}`;
    const options = ["--homedir", this.home, "--batch", "--pinentry-mode=loopback", "--passphrase=", time];
    return run(["gpg", ...options, ...args], { input }).finally(() =>
      run(["gpgconf", "--homedir", this.home, "--kill", "all"]),
    );
  }

  async make(lifetime = "never", algorithm = "ed25519", usage = "sign") {
    await this.gpg(["--quick-generate-key", "Test repository", algorithm, usage, lifetime], { daysAgo: 30 });
    this.fingerprint = /^fpr:+(\w+)/m.exec(await this.gpg(["--with-colons", "--list-keys"]))[1];
    return this;
  }

  extend = (lifetime) => this.gpg(["--quick-set-expire", this.fingerprint, lifetime]);
  publicKey = () => this.gpg(["--armor", "--export"]);
  sign = (input) => this.gpg(["--clearsign"], { daysAgo: 29, input });
}

/** A signed apt repository of small packages. */
export class Repository {
  folder = scratch();
  #entries = new Map();

  constructor(signer) {
    this.signer = signer;
  }

  /** Files under /etc are conffiles, and those that start with #! are executable. */
  async add(name, version, { files = {}, control = "", suite = "stable" } = {}) {
    const root = join(scratch(), "root");
    const conffiles = Object.keys(files).filter((path) => path.startsWith("/etc/"));
    const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: oakum\n${control}Description: for tests\n`;
    const all = {
      ...files,
      "/DEBIAN/control": fields,
      "/DEBIAN/conffiles": conffiles.map((path) => `${path}\n`).join(""),
    };
    for (const [path, content] of Object.entries(all)) {
      mkdirSync(dirname(root + path), { recursive: true });
      writeFileSync(root + path, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
    }
    const file = `${name}_${version.replace(":", "_")}.deb`;
    await run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", root, join(this.folder, file)]);
    const { digest, size } = measure(readFileSync(join(this.folder, file)));
    this.#entries.set(
      suite,
      `${this.#entries.get(suite) ?? ""}${fields}Filename: ${file}\nSize: ${size}\nSHA256: ${digest}\n\n`,
    );
  }

  /** Copies it to each host. Resolves to its entries for a profile, one for each suite. */
  async publish(hosts, name = "test") {
    const declared = {};
    for (const [suite, packages] of this.#entries) {
      const [folder, index] = [join(this.folder, "dists", suite), "main/binary-all/Packages"];
      mkdirSync(dirname(join(folder, index)), { recursive: true });
      writeFileSync(join(folder, index), packages);
      const { digest, size } = measure(Buffer.from(packages));
      const head = `Suite: ${suite}\nCodename: ${suite}\nDate: ${new Date(Date.now() - 60_000).toUTCString()}\n`;
      const release = `${head}Architectures: all amd64 arm64\nComponents: main\nSHA256:\n ${digest} ${size} ${index}\n`;
      writeFileSync(join(folder, "InRelease"), await this.signer.sign(release));
      const key = await this.signer.publicKey();
      declared[`${name}-${suite}`] = { url: `file:/srv/${name}`, suite, components: ["main"], key };
    }
    for (const host of hosts) {
      cpSync(this.folder, await host.outside(`/srv/${name}`), { recursive: true });
      await host.run(["chmod", "-R", "a+rX", `/srv/${name}`]);
    }
    return declared;
  }
}

const measure = (bytes) => ({ digest: createHash("sha256").update(bytes).digest("hex"), size: bytes.length });

/** The files of a package that brings a service, which it neither starts nor restarts. */
export function serviceFiles(name) {
  return {
    [`/usr/lib/systemd/system/${name}.service`]:
      "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
  };
}
