// Generators of random profiles.
import fc from "fast-check";
import { PINNABLE, SERVICES, UNPINNED } from "./packages.js";

const optionalFields = (fields) => fc.record(fields, { requiredKeys: [] });
const someKeys = (keys, value) => optionalFields(Object.fromEntries(keys.map((name) => [name, value])));
const absent = fc.constant({ state: "absent" });
const present = fc.constant({});
const pinned = fc.record({ allowDowngrade: fc.constant(true), version: fc.constantFrom("1.0", "2.0") });

const file = fc.record({
  content: fc.string({ unit: "grapheme" }),
  mode: fc.constantFrom("0644", "0600", "4755"),
  owner: fc.constantFrom("root", "www-data"),
  restart: fc.subarray(SERVICES),
});

const rule = fc.record({
  ports: fc.subarray(["80", "80-90", "85:443"], { minLength: 1 }),
  from: fc.subarray(["10.0.0.0/8", "10.1.2.3", "fd00::/8"], { minLength: 1 }),
  protocol: fc.constantFrom("tcp", "udp"),
});

/** A profile declares only a few packages, because most declarations of all of them would contradict themselves. */
const packages = fc
  .array(
    fc.oneof(
      fc.tuple(fc.constantFrom(...PINNABLE), fc.oneof(absent, present, pinned)),
      fc.tuple(fc.constantFrom(...UNPINNED), fc.oneof(absent, present, present)),
    ),
    { minLength: 1, maxLength: 5 },
  )
  .map(Object.fromEntries);

/** Returns a generator of profiles' specs, in which users may get `sshKey`. */
export function profiles(sshKey) {
  const user = optionalFields({
    groups: fc.subarray(["adm", "g1"]),
    sudo: fc.boolean(),
    sshKeys: fc.subarray([sshKey]),
  });
  const fields = {
    packages,
    files: someKeys(["/srv/r/a", "/srv/r/deep/er/b", "/srv/r/c d"], fc.oneof(absent, file, file)),
    services: someKeys(SERVICES, fc.record({ state: fc.constantFrom("running", "stopped", "enabled") })),
    users: someKeys(["u1", "u2", "u3"], fc.oneof(absent, user)),
    sysctls: someKeys(["net.ipv4.tcp_fin_timeout", "net.ipv4.ip_default_ttl"], fc.constantFrom("30", "64", "0x40")),
    hostname: fc.constantFrom("a", "b.example.com"),
    swap: fc.constant("disabled"),
    firewall: fc.record({ allow: someKeys(["a", "b"], rule), closeSsh: fc.constant(true), logDrops: fc.boolean() }),
  };
  return fc.record(fields, { requiredKeys: ["packages"] });
}
