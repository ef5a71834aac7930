import assert from "node:assert/strict";
import { test } from "node:test";
import { describeMessage } from "../schema.js";
import { HIDDEN, hideInUrls } from "./hide.js";
import { PRIVATE_FIELDS } from "./private-fields.js";

test("every private field exists, so that a renamed one is not silently shown", () => {
  for (const path of Object.keys(PRIVATE_FIELDS)) {
    const dot = path.lastIndexOf(".");
    const names = describeMessage(path.slice(0, dot)).fields.map(({ name }) => name);
    assert.ok(names.includes(path.slice(dot + 1)), path);
  }
});

const urls: [name: string, text: string, shown: string][] = [
  ["a login", "fetch https://ann:p@ss@example.com/a@b failed", "fetch https://*@example.com/a@b failed"],
  ["a token in place of a user", "https://ghp_1@example.com", "https://*@example.com"],
  ["a database's password", "postgres://app:x@db/app", "postgres://*@db/app"],
  ["a signed query", "https://h/a?v=1&X-Amz-Signature=f0&token=t", "https://h/a?v=1&X-Amz-Signature=*&token=*"],
  ["no user of SSH", "qemu+ssh://root@server/system?keyfile=/k", "qemu+ssh://root@server/system?keyfile=/k"],
  ["a password of SSH", "ssh://root:x@server", "ssh://*@server"],
];
for (const [name, text, shown] of urls) {
  test(`in a URL it hides ${name}`, () => assert.equal(hideInUrls(text), shown.replaceAll("*", HIDDEN)));
}
