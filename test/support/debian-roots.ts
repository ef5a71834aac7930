// Whole roots of other Debian releases, for programs that this machine's release lacks.
import { digestOf } from "../../libs/base/digest.js";
import { run } from "../../libs/base/programs.js";
import { debianSources } from "../../libs/debian/sources.js";
import { cached } from "./tool-cache.js";

/** mmdebstrap ignores this machine's apt settings, so those that say how to use its mirror are passed on. */
async function mirrorOptions() {
  const settings = (await run(["apt-config", "dump", "Acquire"])).split("\n");
  return settings
    .filter((line) => /^Acquire::(https?::Proxy|Check-Valid-Until|Check-Date)/.test(line))
    .map((line) => `--aptopt=${line}`);
}

/** Resolves to a folder in the cache, in which these packages are installed. */
export function debianRoot(codename, packages) {
  return cached(`root-${codename}-${digestOf(packages).slice(0, 8)}`, async (draft) => {
    const [{ url }] = await debianSources();
    // mmdebstrap gets namespaces of its own and dies with this process, so that it leaves no mount or child behind.
    const contained = ["--pdeathsig=KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
    const options = ["--mode=root", "--variant=apt", "--dpkgopt=force-unsafe-io", `--include=${packages.join(",")}`];
    await run(["setpriv", ...contained, "mmdebstrap", ...options, ...(await mirrorOptions()), codename, draft, "-"], {
      input: `deb ${url} ${codename} main\n`,
    });
  });
}
