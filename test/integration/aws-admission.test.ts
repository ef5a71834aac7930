// What admission refuses for an aws Provider. Nothing here calls AWS.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { runInWorker } from "../support/commands.js";
import { edited } from "../support/edit-text.js";
import { documents, resource } from "../support/manifests.js";

const example = readFileSync(packageFile("examples/aws.yaml"), "utf8");
const validate = (input, ...flags) => runInWorker(["validate", "-f", "-", ...flags], { input });
const withSetting = (line) => edited(example, "tags: {team: shop}", line);
const withVolume = (volume) => edited(example, "placement: m6i.large", `volumes: {data: ${volume}}`);
const withMachine = (spec) => documents(example, resource("Machine", "lone", { provider: "cloud", ...spec }));
const withEndpoint = (endpoint) => edited(example, "version: 1.35.5", `version: 1.35.5\n  endpoint: ${endpoint}`);
const withSubnet = (spec) =>
  documents(example, resource("Subnet", "back", { cidr: "10.0.0.0/24", provider: "cloud", ...spec }));

const refused = [
  ["no region", edited(example, "region: eu-central-1", ""), /region: is required/],
  ["a zone for a region", edited(example, "eu-central-1", "eu-central-1a"), /"eu-central-1a" is not a region/],
  ["an image's name", edited(example, /ami-\w+/, "debian-12"), /"debian-12" is not an id such as ami-/],
  ["a network for a subnet", edited(example, /subnet-\w+/, "10.0.0.0/24"), /is not an id such as subnet-/],
  ["plain http to another machine", withSetting("endpoint: http://example.com"), /must be an https URL/],
  ["plain http to a name that looks local", withSetting("endpoint: http://127.example.com"), /must be an https URL/],
  ["half an access key", withSetting("accessKey: {}"), /accessKey.secret: is required/],
  ["a profile's ARN", withSetting("instanceProfile: arn:aws:iam::1:instance-profile/x"), /give the name, not the ARN/],
  ["a tag of oakum's", withSetting("tags: {oakum/owner: me}"), /oakum keeps for itself/],
  ["a tag that no balancer takes", withSetting('tags: {team: "a, b"}'), /may hold only letters/],
  ["a balancer without its cluster", withSetting("balancers: {http: {}}"), /must be named CLUSTER\/INGRESS/],
  ["a source that is no network", withSetting("balancers: {shop/http: {from: [office]}}"), /is not an IPv4 address/],
  ["a zone for a placement", edited(example, "m6i.large", "eu-central-1a"), /is not an instance type/],
  ["a volume with a path", withVolume("{size: 1GiB, path: /srv}"), /is a bare disk on AWS/],
  ["a volume of an unknown type", withVolume("{size: 1GiB, pool: ssd}"), /is not one of gp3, gp2/],
  [
    "an existing volume by its name",
    withMachine({ volumes: { data: { existing: "data" } } }),
    /must name an id such as vol-/,
  ],
  ["a Subnet that oakum would have to make", withSubnet({ zones: ["eu-central-1a"] }), /oakum makes no subnets/],
  ["a Subnet in every zone", withSubnet({ providerId: "subnet-01234567" }), /must name the one zone/],
  ["an ingress on its hosts", edited(example, "via: provider", "address: 10.0.0.9"), /use via: provider/],
  ["an ingress with an address", edited(example, "via: provider", "via: provider, address: 10.0.0.9"), /a DNS name/],
  ["an API address that hosts hold", withEndpoint("{address: 10.0.0.9}"), /hosts cannot share an address on AWS/],
  ["routed pods", edited(example, "network: {podNetwork: vxlan}", ""), /set this to vxlan/],
];

for (const [name, manifest, message] of refused) {
  test(`refuses ${name}`, async () => {
    const { code, stderr } = await validate(manifest);
    assert.match(stderr, message);
    assert.equal(code, 2);
  });
}

test("accepts the example, and writes a balancer's sources as AWS lists them", async () => {
  const manifest = withSetting("balancers: {shop/kubernetes.api: {from: [203.0.113.7, 198.51.100.9/24]}}");
  const { stdout, stderr } = await validate(manifest, "-o", "json");
  assert.equal(stderr, "");
  const { balancers } = JSON.parse(stdout).items[0].spec.aws;
  assert.deepEqual(balancers["shop/kubernetes.api"].from, ["203.0.113.7/32", "198.51.100.0/24"]);
});
