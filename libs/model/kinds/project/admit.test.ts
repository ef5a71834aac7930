import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../api/kinds.js";
import { admit } from "../../admission/admit.js";

const registry = (settings, name = "docker.io") => ({ registries: { [name]: settings } });
const password = { name: "login", key: "password" };

for (const [kubernetes, problem] of [
  [{ packages: { url: "https://m.example.com/k" }, ...registry({ username: "u", password }, "r.example:5000") }, /^$/],
  [{ packages: { url: "https://u:hunter2@m.example.com" } }, /must hold no password/],
  [{ packages: { url: "https://m.example.com/core:/stable:/v1.34/deb/" } }, /must end before \/core:/],
  [{ packages: { key: "hunter2" } }, /not an armoured public key/],
  [registry({ mirror: "https://m.example.com" }, "../../etc"), /a registry's name is as images spell it/],
  [registry({ mirror: "https://u:hunter2@m.example.com" }), /must hold no user or password/],
  [registry({ mirror: 'https://m.example.com/"\nskip_verify = true' }), /is not a registry's URL/],
  [registry({ ca: "hunter2" }), /is not PEM certificates/],
  [registry({ password }), /is required with password/],
]) {
  test(`a project's sources of Kubernetes: ${problem.source}`, async () => {
    const resource = kinds.project.complete({ metadata: { name: "default" }, spec: { kubernetes } });
    const { problems } = await admit([{ kind: kinds.project, resource }], "anything");
    const text = problems.map(({ message }) => message).join("\n");
    assert.match(text, problem);
    assert.ok(!text.includes("hunter2"));
  });
}
