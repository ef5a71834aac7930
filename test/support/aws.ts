// A stand-in for an AWS account: moto, behind a proxy that adds AWS's faults. Everything stays on loopback.

import { join } from "node:path";
import { EC2 } from "@aws-sdk/client-ec2";
import { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import { SimulatedSettings } from "../../libs/api/index.js";
import { SharedCluster } from "../../libs/simulator/shared-cluster.js";
import { runAgent } from "../../services/node-agent/agent/agent.js";
import { simulatedNode } from "../../services/node-agent/agent/kubernetes/simulated-node.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { AwsProxy } from "./aws-proxy.js";
import { disguisedAsReal } from "./cloud.js";
import { documents, resource } from "./manifests.js";
import { MOTO_ENVIRONMENT, startMoto } from "./moto.js";
import { scratch } from "./scratch.js";

// The SDK in this process, and every oakum that it starts, must find neither a real account nor the metadata service.
Object.assign(process.env, MOTO_ENVIRONMENT, { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" });

export const REGION = MOTO_ENVIRONMENT.AWS_REGION;
export const ZONES = [`${REGION}a`, `${REGION}b`];
export const ACCESS_KEY = { accessKeyId: "testing", secretAccessKey: "testing" };

export const tagsOf = ({ Tags = [] }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));

/** What `inventory` resolves to when oakum has left nothing. */
export const NOTHING = { instances: 0, volumes: 0, securityGroups: 0, targetGroups: 0, loadBalancers: 0 };

export class FakeAws {
  #agents = new Map();
  #kubernetes = new SharedCluster(join(scratch(), "cluster.json"), undefined);

  /** Starts the account with a VPC that has one subnet in each of `ZONES`. `program` is moto's. */
  async start(program) {
    this.moto = await startMoto(program);
    this.proxy = await new AwsProxy(this.moto.url).start();
    // These two clients see the account as it is, without the proxy's faults.
    const config = { region: REGION, endpoint: this.moto.url, credentials: ACCESS_KEY };
    this.ec2 = new EC2(config);
    this.elb = new ElasticLoadBalancingV2(config);

    this.vpcId = (await this.ec2.createVpc({ CidrBlock: "10.9.0.0/16" })).Vpc.VpcId;
    this.subnets = [];
    for (const [index, zone] of ZONES.entries()) this.subnets.push(await this.addSubnet(`10.9.${index}.0/24`, zone));
    const { Images } = await this.ec2.describeImages({ Filters: [{ Name: "architecture", Values: ["x86_64"] }] });
    this.image = Images.find(({ RootDeviceType, Platform }) => RootDeviceType === "ebs" && !Platform).ImageId;
    return this;
  }

  async stop() {
    await Promise.all([...this.#agents.values()].map((agent) => agent.stop()));
    this.proxy?.stop();
    this.moto?.stop();
  }

  async addSubnet(cidr, zone) {
    const { Subnet } = await this.ec2.createSubnet({ VpcId: this.vpcId, CidrBlock: cidr, AvailabilityZone: zone });
    return Subnet.SubnetId;
  }

  /** Returns a manifest with the Provider `cloud` and its Secret. `aws` is added to its settings. */
  manifest(aws = {}) {
    const accessKey = { id: { name: "aws", key: "id" }, secret: { name: "aws", key: "secret" } };
    return documents(
      resource("Secret", "aws", { data: { id: `${ACCESS_KEY.accessKeyId}\n`, secret: ACCESS_KEY.secretAccessKey } }),
      resource("Provider", "cloud", {
        type: "aws",
        aws: { region: REGION, endpoint: this.proxy.url, accessKey, subnets: this.subnets, ...aws },
        images: [{ source: this.image }],
        retryDelay: "100ms",
      }),
    );
  }

  /** Resolves to the instances that have not been terminated. */
  async instances() {
    const { Reservations } = await this.ec2.describeInstances({});
    return Reservations.flatMap(({ Instances }) => Instances).filter(({ State }) => State.Name !== "terminated");
  }

  async securityGroups() {
    const { SecurityGroups } = await this.ec2.describeSecurityGroups({});
    return SecurityGroups.filter(({ GroupName }) => GroupName.startsWith("oakum-"));
  }

  /** Resolves to the members of all balancers, as `ADDRESS:PORT`. */
  async members() {
    const members = [];
    for (const { TargetGroupArn } of (await this.elb.describeTargetGroups({})).TargetGroups) {
      const { TargetHealthDescriptions } = await this.elb.describeTargetHealth({ TargetGroupArn });
      members.push(...TargetHealthDescriptions.map(({ Target }) => `${Target.Id}:${Target.Port}`));
    }
    return members.sort();
  }

  /** Counts what the account has. It does not go by oakum's tags, because a leak may lack them. */
  async inventory() {
    return {
      instances: (await this.instances()).length,
      volumes: (await this.ec2.describeVolumes({})).Volumes.length,
      securityGroups: (await this.securityGroups()).length,
      targetGroups: (await this.elb.describeTargetGroups({})).TargetGroups.length,
      loadBalancers: (await this.elb.describeLoadBalancers({})).LoadBalancers.length,
    };
  }

  /** Resolves to the user data that moto has stored for an instance. */
  async userDataOf(instanceId) {
    const { UserData } = await this.ec2.describeInstanceAttribute({ InstanceId: instanceId, Attribute: "userData" });
    return Buffer.from(UserData.Value, "base64").toString();
  }

  /** From now on, each instance runs the real agent on a simulated host, with the token and hub of its user data. */
  bootSimulatedHosts() {
    this.proxy.onEffect = ({ action, params }) => {
      if (action === "RunInstances") this.#boot(this.proxy.made.at(-1).id, atob(params.UserData));
      if (action === "TerminateInstances") this.#agents.get(params["InstanceId.1"])?.stop();
    };
  }

  #boot(instanceId, userData) {
    const { hostname, runcmd } = JSON.parse(userData.replace("#cloud-config", ""));
    const [, joinToken, address, publicAddress] = /JOIN_TOKEN=(\S+) sh \S+ '(\S+)' '(\S+)'/.exec(runcmd.at(-1).at(-1));
    const stopping = new AbortController();
    const findHub = async () => ({ address, publicAddress });
    const running = this.#runAgent(hostname, { joinToken, findHub }, stopping.signal);
    function stop() {
      stopping.abort();
      return running;
    }
    this.#agents.set(instanceId, { stop });
  }

  /** The host passes for a real one, because the hub takes every machine of this Provider for real. */
  async #runAgent(hostname, link, signal) {
    const system = await simulatedSystem(hostname);
    const surroundings = { cluster: this.#kubernetes, faults: () => SimulatedSettings.create() };
    const kubernetes = simulatedNode(hostname, system, surroundings);
    const folder = new StateFolder(scratch());
    const log = { info() {}, warn() {} };
    await runAgent({ ...link, system: disguisedAsReal(system), kubernetes, folder, log }, signal);
  }
}
