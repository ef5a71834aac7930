import assert from "node:assert/strict";
import { test } from "node:test";
import { chosenCodename, localOsProblem } from "./releases.js";
import { sourcesOfRelease } from "./sources.js";

test("OAKUM_DEBIAN_RELEASE takes a codename, a number or an os, and refuses the rest", () => {
  const chosen = (name) => chosenCodename({ OAKUM_DEBIAN_RELEASE: name });
  assert.deepEqual(["trixie", "13", "debian-12", ""].map(chosen), ["trixie", "trixie", "bookworm", undefined]);
  assert.throws(() => chosen("trixy"), /OAKUM_DEBIAN_RELEASE is "trixy"; give bookworm or trixie/);
});

test("an unsupported os for a local host is refused, with the supported ones", () => {
  assert.deepEqual([localOsProblem(""), localOsProblem("debian-13")], [undefined, undefined]);
  assert.equal(localOsProblem("rocky-9"), 'the type local has no os "rocky-9"; give debian-12 or debian-13');
});

test("another release comes from this machine's archives, security fixes included", () => {
  const machineSources = [
    { url: "http://a.example/bookworm/", codename: "bookworm" },
    { url: "http://s.example/", codename: "bookworm-security" },
  ];
  assert.deepEqual(sourcesOfRelease(machineSources, "trixie"), [
    { url: "http://a.example/bookworm/", codename: "trixie" },
    { url: "http://s.example/", codename: "trixie-security" },
  ]);
});
