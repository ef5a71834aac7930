import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./scratch.js";

const DAY_S = 86_400;

/** As dpkg names them on a test host. */
export const NATIVE_ARCHITECTURE = process.arch === "arm64" ? "arm64" : "amd64";
export const FOREIGN_ARCHITECTURE = "i386";

/** A throwaway OpenPGP key, made a month ago, so that it can also have expired since. */
export class Signer {
  home = scratch();
  #signsDaysAgo = 29;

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

  /** Extends the key's life. That replaces its own signature, and apt 3 trusts nothing that was signed before that. */
  async extend(lifetime) {
    await this.gpg(["--quick-set-expire", this.fingerprint, lifetime]);
    this.#signsDaysAgo = 0;
  }

  publicKey = () => this.gpg(["--armor", "--export"]);
  sign = (input) => this.gpg(["--clearsign"], { daysAgo: this.#signsDaysAgo, input });
}

/** A signed apt repository of small packages. */
export class Repository {
  folder = scratch();
  #entries = new Map();

  constructor(signer) {
    this.signer = signer;
  }

  /**
   * Builds a package. Files under /etc are conffiles, and those that start with #! are executable. `control` has more
   * lines for the control file. A host sees a package of a foreign `architecture` after `dpkg --add-architecture`.
   * Resolves to the package's file name, which is in `/srv/NAME` on a host once the repository is published.
   */
  async add(name, version, { files = {}, control = "", suite = "stable", architecture = "all" } = {}) {
    const root = join(scratch(), "root");
    const conffiles = Object.keys(files).filter((path) => path.startsWith("/etc/"));
    const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: ${architecture}\nMaintainer: oakum\n${control}Description: for tests\n`;
    const contents = {
      ...files,
      "/DEBIAN/control": fields,
      "/DEBIAN/conffiles": conffiles.map((path) => `${path}\n`).join(""),
    };
    for (const [path, content] of Object.entries(contents)) {
      mkdirSync(dirname(root + path), { recursive: true });
      writeFileSync(root + path, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
    }
    const file = `${name}_${version.replace(":", "_")}${architecture === "all" ? "" : `_${architecture}`}.deb`;
    await run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", root, join(this.folder, file)]);
    const { digest, size } = measure(readFileSync(join(this.folder, file)));
    const entry = `${fields}Filename: ${file}\nSize: ${size}\nSHA256: ${digest}\n\n`;
    this.#entries.set(suite, [...(this.#entries.get(suite) ?? []), { architecture, entry }]);
    return file;
  }

  /** Signs the repository and copies it to each host. Resolves to its entries for a profile, one for each suite. */
  async publish(hosts, name = "test") {
    const declared = {};
    for (const [suite, entries] of this.#entries) {
      const folder = join(this.folder, "dists", suite);
      const architectures = [...new Set(["all", ...entries.map(({ architecture }) => architecture)])];
      let checksums = "";
      for (const architecture of architectures) {
        const index = `main/binary-${architecture}/Packages`;
        const packages = entries
          .filter((each) => each.architecture === architecture)
          .map(({ entry }) => entry)
          .join("");
        mkdirSync(dirname(join(folder, index)), { recursive: true });
        writeFileSync(join(folder, index), packages);
        const { digest, size } = measure(Buffer.from(packages));
        checksums += ` ${digest} ${size} ${index}\n`;
      }
      const head = `Suite: ${suite}\nCodename: ${suite}\nDate: ${new Date(Date.now() - 60_000).toUTCString()}\n`;
      const supported = [...new Set([...architectures, "amd64", "arm64", FOREIGN_ARCHITECTURE])].join(" ");
      const release = `${head}Architectures: ${supported}\nComponents: main\nSHA256:\n${checksums}`;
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

/** Returns the files of a package that brings a service, which it neither starts nor restarts. */
export function serviceFiles(name) {
  return {
    [`/usr/lib/systemd/system/${name}.service`]:
      "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
  };
}
