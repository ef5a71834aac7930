// The agent's part in the tunnel and in the API's balancer, on a real host with no Kubernetes. The server is stopped,
// and the test writes the assignment that the hub would have sent.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, before, describe } from "node:test";
import { Assignment } from "../../libs/api/index.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NODE = "/usr/lib/oakum-agent/node";
const SERVERS = ["127.0.0.2", "127.0.0.3"];
const PATIENCE_MS = 90_000;

/** A stand-in for an API server, which answers with its address, and keeps its connections open. */
const SERVER = `const address = process.argv[1];
const key = require("fs").readFileSync("/tmp/key.pem");
const cert = require("fs").readFileSync("/tmp/cert.pem");
const server = require("https").createServer({ key, cert }, (request, response) => response.end(address));
server.keepAliveTimeout = 0;
server.listen(6443, address);`;

/** A client that notes which server has answered, and then runs until its connection is closed. */
const CLIENT = `const socket = require("tls").connect({ host: "127.0.0.1", port: 6444, rejectUnauthorized: false });
socket.write("GET / HTTP/1.1\\r\\nHost: api\\r\\n\\r\\n");
socket.on("data", (data) => require("fs").writeFileSync("/tmp/answer", data));`;

describe("a node's tunnel and balancer", await withRealHosts(), () => {
  const test = sequentialTests(() => host.sh("journalctl --unit='oakum-*' --lines=30 --output=cat"));
  const lab = new Lab();
  let host;
  let dropped;

  async function assign(change) {
    await host.sh("systemctl stop oakum-agent");
    const path = await host.outside("/var/lib/oakum-agent/assignment.binpb");
    const assignment = Assignment.fromPartial({ ...Assignment.decode(readFileSync(path)), ...change });
    writeFileSync(path, Assignment.encode(assignment).finish());
    await host.sh("systemctl start oakum-agent");
  }

  const startServer = (address) => host.run(["systemd-run", `--unit=api-${address}`, NODE, "-e", SERVER, address]);
  const callApi = () => host.sh("curl --silent --show-error --insecure --max-time 10 https://127.0.0.1:6444/");
  const isActive = async (unit) => (await host.try(["systemctl", "is-active", unit])).code === 0;
  const assertTunnel = async () => {
    assert.match(await host.sh("ip route show proto 111"), /^10.244.1.0\/24 via 10.244.1.0 dev vxlan.oakum onlink$/);
    assert.match(await host.sh("bridge fdb show dev vxlan.oakum"), /dst 127.0.0.9 self permanent/);
  };

  before(async () => {
    [host] = await lab.start(1);
    await host.install("nftables", "libnginx-mod-stream", "curl", "openssl");
    await lab.server.stop();
  });
  after(() => lab.stop());

  async function makeCertificate() {
    const key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /tmp/key.pem";
    await host.sh(`openssl req -x509 ${key} -subj /CN=api -out /tmp/cert.pem`);
  }

  test("the agent sets both up, and gives the pods the tunnel's MTU", async () => {
    await makeCertificate();
    await Promise.all(SERVERS.map(startServer));
    const pods = {
      clusterNetworks: ["10.244.0.0/16"],
      ownNetworks: ["10.244.0.0/24"],
      ownAddress: host.address,
      routes: { "10.244.1.0/24": "127.0.0.9" },
      nodeAddresses: [host.address, "127.0.0.9"],
      tunnelled: true,
    };
    await assign({ nodeNetwork: { pods, apiBalancer: { port: 6443, members: SERVERS } } });
    await eventually(async () => {
      await assertTunnel();
      assert.match(await host.sh("cat /etc/cni/net.d/10-oakum.conflist"), /"mtu": 1450/);
      assert.deepEqual([await callApi(), await callApi()].sort(), SERVERS);
    }, PATIENCE_MS);
  });

  test("a server that stops answering is dropped, and a connection to it is closed", async () => {
    await host.run(["systemd-run", "--unit=client", NODE, "-e", CLIENT]);
    const used = await eventually(async () => /127\.0\.0\.\d$/.exec(await host.sh("cat /tmp/answer"))[0], PATIENCE_MS);
    assert.ok(await isActive("client"));
    await host.sh(`systemctl kill --signal=STOP api-${used}`);
    await eventually(async () => assert.ok(!(await isActive("client"))), PATIENCE_MS);

    const other = SERVERS.find((address) => address !== used);
    assert.deepEqual([await callApi(), await callApi()], [other, other]);
    await host.sh(`systemctl kill --signal=KILL api-${used}`);
    dropped = used;
  });

  test("both come back at boot without the agent, and nginx tries a server that had been dropped", async () => {
    await host.sh("systemctl disable oakum-agent");
    await host.reboot();
    await assertTunnel();
    await makeCertificate();
    await startServer(dropped);
    await eventually(async () => assert.equal(await callApi(), dropped), PATIENCE_MS);
    assert.ok(!(await isActive("oakum-agent")));
  });

  test("nothing of them is left on a host that is given back", async () => {
    await assign({ nodeNetwork: undefined, returning: true });
    const traces = "ip link; nft list tables; ss --listening --tcp --numeric; find /etc";
    const ours = /vxlan|oakum-pods|:6444|api-balancer|pod-network|10-oakum\.conflist/;
    await eventually(async () => assert.doesNotMatch(await host.sh(traces), ours), PATIENCE_MS);
  });
});
