// The packages that random profiles choose from, and what administrators have done to a host before.
import fc from "fast-check";
import { FOREIGN_ARCHITECTURE, NATIVE_ARCHITECTURE, Repository, serviceFiles } from "../../support/repository.js";

const VERSIONS = ["1.0-1", "2.0-1"];
const FOREIGN_LIB = `lib:${FOREIGN_ARCHITECTURE}`;

/** The packages that have two versions, and so can be pinned. */
export const PINNABLE = ["plain", "app", "app-common", "lib", FOREIGN_LIB];
export const UNPINNED = ["friendly", "mta-a", "mta-b", "mailer", "flaky"];
export const SERVICES = ["s1", "s2"];

/** Publishes one repository for the profiles and one for the administrators. Resolves to a profile's `repositories`. */
export async function publishPackages(host, signer) {
  const declared = new Repository(signer);
  for (const version of VERSIONS) {
    await declared.add("plain", version);
    await declared.add("app-common", version);
    await declared.add("app", version, { control: `Depends: app-common (= ${version})\n` });
    for (const architecture of [NATIVE_ARCHITECTURE, FOREIGN_ARCHITECTURE]) {
      await declared.add("lib", version, { architecture, control: "Multi-Arch: same\n" });
    }
  }
  await declared.add("friendly", "1.0-1", { control: "Recommends: plain\n" });
  for (const name of ["mta-a", "mta-b"]) {
    await declared.add(name, "1.0-1", { control: "Provides: mta\nConflicts: mta\n" });
  }
  await declared.add("mailer", "1.0-1", { control: "Depends: mta-a | mta\n" });
  await declared.add("flaky", "1.0-1", { files: { "/DEBIAN/postinst": "#!/bin/sh\ntest ! -e /run/flaky\n" } });
  for (const name of SERVICES) await declared.add(name, "1.0-1", { files: serviceFiles(name) });

  const foreign = new Repository(signer);
  await foreign.add("theirs", "1.0-1", { control: "Depends: plain\n" });
  await foreign.publish([host], "foreign");
  await host.put("/etc/apt/keyrings/admin.asc", await signer.publicKey());
  return declared.publish([host]);
}

const deb = (name, version = "1.0-1") => `/srv/test/${name}_${version}.deb`;
const libDeb = (architecture) => `/srv/test/lib_1.0-1_${architecture}.deb`;
const SOURCES = "/etc/apt/sources.list.d";
const OPTIONS = "[signed-by=/etc/apt/keyrings/admin.asc]";
const ADD_ARCHITECTURE = `dpkg --add-architecture ${FOREIGN_ARCHITECTURE}`;

/** Scripts, by the kind of untidiness that they leave on a host that has none of the packages. */
export const MESSES = {
  "foreign sources": [
    `echo "deb ${OPTIONS} file:/srv/test stable main" > ${SOURCES}/admin.list`,
    `printf 'Types: deb\\nURIs: file:/srv/foreign file:/srv/test/\\nSuites: stable\\nComponents: main\\nSigned-By: /etc/apt/keyrings/admin.asc\\n' > ${SOURCES}/admin.sources`,
    `echo "deb ${OPTIONS} http://127.0.0.1:9/debian stable main" > ${SOURCES}/admin-dead.list`,
    `echo "deb ${OPTIONS} file:/srv/foreign stable main" > ${SOURCES}/admin-vendor.list; dpkg -i ${deb("plain")} /srv/foreign/theirs_1.0-1.deb`,
  ],
  "two architectures": [
    ADD_ARCHITECTURE,
    `${ADD_ARCHITECTURE}; dpkg -i ${libDeb(FOREIGN_ARCHITECTURE)}`,
    `${ADD_ARCHITECTURE}; dpkg -i ${libDeb(FOREIGN_ARCHITECTURE)} ${libDeb(NATIVE_ARCHITECTURE)}`,
  ],
  holds: [
    `dpkg -i ${deb("plain")}; apt-mark hold plain`,
    `dpkg -i ${deb("app-common")}; apt-mark hold app-common`,
    `dpkg -i ${deb("mta-a")} ${deb("mailer")}; apt-mark hold mailer`,
  ],
  "half-installed packages": [
    `dpkg --unpack ${deb("friendly")}`,
    `dpkg --unpack ${deb("app", "2.0-1")}`,
    `touch /run/flaky; ! dpkg -i ${deb("flaky")}; rm /run/flaky`,
    // This is what a power cut leaves while a package is being unpacked.
    `dpkg -i ${deb("flaky")}; sed -i '/^Package: flaky$/,/^$/s/^Status: .*/Status: install reinstreq half-installed/' /var/lib/dpkg/status`,
  ],
};

/** Generates a choice of some kinds of untidiness, with one script for each. */
export const messes = fc.record(
  Object.fromEntries(Object.entries(MESSES).map(([kind, scripts]) => [kind, fc.constantFrom(...scripts)])),
  { requiredKeys: [] },
);

/** Removes the test packages, the administrators' sources and the foreign architecture. */
export function tidy(host) {
  const names = [...PINNABLE, ...UNPINNED, "theirs"].filter((name) => !name.startsWith("lib"));
  const libs = [NATIVE_ARCHITECTURE, FOREIGN_ARCHITECTURE].map((architecture) => `lib:${architecture}`);
  return host.sh(`rm -f ${SOURCES}/admin*
    dpkg --purge --force-hold --force-depends --force-remove-reinstreq ${[...names, ...libs].join(" ")} 2>&1
    dpkg --remove-architecture ${FOREIGN_ARCHITECTURE} 2>&1`);
}
