// The sample output comes from apt 2.6, with the URLs shortened.
import assert from "node:assert/strict";
import { test } from "node:test";
import { describeSource } from "../../host/package-sources.js";
import { parseDeadSources } from "./failures.js";

const deadSourcesIn = (output, listed = []) => parseDeadSources({ stdout: "", ...output }, listed).map(describeSource);

test("a failed index is traced to its source, flat or not", () => {
  const stderr = `E: The method driver /usr/lib/apt/methods/htp could not be found.
E: Failed to fetch htp://typo/dists/stable/InRelease
E: Failed to fetch http://a/dists/stable/updates/main/binary-all/Packages  Hash Sum mismatch
   Hashes of expected file:
    - Filesize:382 [weak]
E: Failed to fetch http://b/flat/./Packages  404  Not Found [IP: 127.0.0.1 80]
E: Some index files failed to download. They have been ignored, or old ones used instead.
`;
  assert.deepEqual(deadSourcesIn({ stderr }), ["htp://typo stable", "http://a stable/updates", "http://b/flat"]);
});

test("beside a refused source, the failures that only the progress lines show are found", () => {
  const stdout = `Err:20 http://a stable/main all Packages
  404  Not Found [IP: 127.0.0.1 80]
Err:7 http://mirror-of-b stable InRelease
  The following signatures couldn't be verified because the public key is not available: NO_PUBKEY 0AF77F6D32B9E58F
`;
  const stderr = "E: The repository 'http://b stable InRelease' is not signed.\n";
  const listed = ["http://a", "http://b"].map((url) => ({ url, suite: "stable" }));
  assert.deepEqual(deadSourcesIn({ stdout, stderr }, listed), ["http://b stable", "http://a stable"]);
});

test("a password in a URL is left out", () => {
  const stderr = `E: Failed to fetch http://ada:secret@a/dists/stable/InRelease  401  Unauthorized [IP: 127.0.0.1 80]
E: The repository 'http://a stable InRelease' is not signed.
`;
  const dead = parseDeadSources({ stdout: "", stderr }, []);
  assert.equal(dead.length, 1);
  assert.match(dead[0].message, /^Failed to fetch http:\/\/a\/dists\/stable\/InRelease 401 Unauthorized/);
  assert.doesNotMatch(JSON.stringify(dead), /secret/);
});
