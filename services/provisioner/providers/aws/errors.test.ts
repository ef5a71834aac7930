import assert from "node:assert/strict";
import { test } from "node:test";
import { awsErrorOf, launchErrorOf } from "./errors.js";

function answer(code, httpStatusCode, attempts = 1, message = "No.") {
  return Object.assign(new Error(message), { name: code, $metadata: { httpStatusCode, attempts } });
}

const reset = Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });

const cases = [
  ["a full zone moves on", answer("InsufficientInstanceCapacity", 500), "InsufficientResources zonal wasRefused"],
  ["a type that the zone lacks moves on", answer("Unsupported", 400), "InsufficientResources zonal wasRefused"],
  ["a quota is the same in every zone", answer("VcpuLimitExceeded", 400), "InsufficientResources wasRefused"],
  ["throttling is no quota, and is waited for", answer("RequestLimitExceeded", 503), "Unreachable wasRefused"],
  ["a lost reply may have had an effect", reset, "Unreachable"],
  ["an error of AWS's own may have had an effect", answer("InternalError", 500), "Unreachable"],
  ["a reply that cannot be read may have had an effect", answer("SyntaxError", 200), "Unreachable"],
  ["a refusal of the SDK's second attempt says nothing of its first", answer("AuthFailure", 401, 2), "CreateError"],
  ["a wrong image ends the attempts", answer("InvalidAMIID.NotFound", 400), "InvalidConfiguration terminal wasRefused"],
  ["a missing permission may be granted meanwhile", answer("UnauthorizedOperation", 403), "CreateError wasRefused"],
  ["an unknown refusal stays in its zone", answer("SomethingNew", 400), "CreateError wasRefused"],
];

for (const [name, thrown, want] of cases) {
  test(name, () => {
    const error = awsErrorOf("RunInstances", thrown);
    const flags = ["zonal", "terminal", "wasRefused"].filter((flag) => error[flag]);
    assert.equal([error.reason, ...flags].join(" "), want);
  });
}

test("a missing permission is named, without the text that only AWS can read", () => {
  const message = "You may not perform: ec2:RunInstances. Encoded authorization failure message: AbC";
  assert.equal(
    awsErrorOf("RunInstances", answer("UnauthorizedOperation", 403, 1, message)).message,
    "RunInstances has failed with UnauthorizedOperation: You may not perform: ec2:RunInstances; " +
      "grant oakum the IAM policy in examples/aws-iam-policy.json",
  );
});

test("an instance that EC2 ends as it starts moves on only for lack of capacity", () => {
  assert.equal(launchErrorOf("i-1", "Server.InsufficientInstanceCapacity", "").zonal, true);
  assert.equal(launchErrorOf("i-1", "Client.InternalError", "").zonal, false);
});
