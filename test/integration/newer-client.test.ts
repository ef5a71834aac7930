// A client of a later release may send fields that this server does not know.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { Metadata, SystemServiceService } from "../../libs/api/index.js";
import { describeMessage } from "../../libs/api/schema.js";
import { Oakum } from "../support/oakum.js";

/** Encodes a field that holds a message, given as the encoded parts. */
function encodeField(typeName, fieldName, ...parts) {
  const { number } = describeMessage(typeName).field[fieldName];
  return new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(Buffer.concat(parts)).finish();
}

/** Encodes a request to apply a profile whose firewall consists of these encoded fields. */
function applyRequestWith(...firewallParts) {
  const PROFILE = "oakum.nodeagent.v1.HostProfile";
  const metadata = encodeField(PROFILE, "metadata", Metadata.encode(Metadata.fromPartial({ name: "web" })).finish());
  const spec = encodeField(PROFILE, "spec", encodeField(`${PROFILE}Spec`, "firewall", ...firewallParts));
  const resource = encodeField("oakum.system.v1.Resource", "hostProfile", metadata, spec);
  return Buffer.from(encodeField("oakum.system.v1.ApplyRequest", "resources", resource));
}

test("a manifest with a field of a later release is refused, and not stored without it", async (t) => {
  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  const rawApply = { apply: { ...SystemServiceService.apply, requestSerialize: (bytes) => bytes } };
  const apply = (bytes) => oakum.withApi((_, connection) => connection.stub(rawApply).apply(bytes));

  const laterField = new BinaryWriter().tag(999, WireType.Varint).bool(true).finish();
  await assert.rejects(apply(applyRequestWith(laterField)), {
    reason: "CLIENT_TOO_NEW",
    message: /^resources.hostProfile.spec.firewall has a field that this server does not know, so nothing was done/,
  });
  assert.deepEqual(await oakum.names("hostprofiles"), []);

  await apply(applyRequestWith());
  assert.deepEqual(await oakum.names("hostprofiles"), ["web"]);
});
