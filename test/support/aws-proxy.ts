// A proxy in front of moto that adds what the real AWS does and moto does not. It follows AWS's documentation, and has
// not been compared with AWS itself.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Limiter } from "../../libs/base/waiting.js";
import { editItems, elementsOf, errorXml, firstIn } from "./aws-xml.js";

const EC2_VERSION = "2016-11-15";
const MAX_USER_DATA_BYTES = 16_384;

/** For each action that makes something: the element with its id, and the error for a call that names it too early. */
const CREATIONS = {
  RunInstances: { idElement: "instanceId", notFound: "InvalidInstanceID.NotFound" },
  CreateVolume: { idElement: "volumeId", notFound: "InvalidVolume.NotFound" },
  CreateSecurityGroup: { idElement: "groupId", notFound: "InvalidGroup.NotFound" },
  CreateTargetGroup: { idElement: "TargetGroupArn", notFound: "TargetGroupNotFound" },
  CreateLoadBalancer: { idElement: "LoadBalancerArn", notFound: "LoadBalancerNotFound" },
};

/** For each action that lists what can be new: the list's element, and the action that makes its items. */
const LISTINGS = {
  DescribeInstances: { list: "reservationSet", madeBy: "RunInstances" },
  DescribeVolumes: { list: "volumeSet", madeBy: "CreateVolume" },
  DescribeSecurityGroups: { list: "securityGroupInfo", madeBy: "CreateSecurityGroup" },
  DescribeTargetGroups: { list: "TargetGroups", madeBy: "CreateTargetGroup" },
  DescribeLoadBalancers: { list: "LoadBalancers", madeBy: "CreateLoadBalancer" },
};

/** An error of AWS's. A hook throws it to have the proxy answer with it. */
export class Refusal extends Error {
  constructor(code, status = 400, message = "The proxy refuses this.") {
    super(message);
    this.code = code;
    this.status = status;
  }
}

/** A hook throws this to have the proxy close the connection without an answer. */
export const HANG_UP = new Error("the connection is lost");

export const throttling = ({ isEc2 }) => (isEc2 ? new Refusal("RequestLimitExceeded", 503) : new Refusal("Throttling"));

export const isMutating = ({ action }) => !/^(Describe|Get)/.test(action);

/** A test may read and change every public field. */
export class AwsProxy {
  /** Every call so far, as `{ action, params, isEc2 }`. */
  calls = [];
  /** Everything that was ever made, as `{ action, id, params, zone }`. */
  made = [];
  /** How long something new is missing from lists, and unknown to other calls. */
  lagMs = 0;
  /** How many lists show a new instance as pending, and a member that has left its balancer as draining. */
  slowReads = 0;
  /** The zones in which EC2 has no capacity. */
  fullZones = [];
  /** These run before and after each call's effect. They may wait, or throw a Refusal or HANG_UP. */
  before = async () => {};
  after = async () => {};
  /** This runs for each call that has reached moto and succeeded, which a repeat with the same token has not. */
  onEffect = () => {};

  #motoUrl;
  #server = createServer((request, response) => this.#serve(request, response));
  /** Calls take effect one at a time, so that two with one token cannot both be the first. */
  #turns = new Limiter(1);
  #draining = [];

  constructor(motoUrl) {
    this.#motoUrl = motoUrl;
  }

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** Ends the lag of all that has been made so far. */
  catchUp() {
    for (const thing of this.made) thing.listedAtMs = 0;
  }

  /** Returns the addresses of the members that have left a balancer, and may still have connections. */
  get drainingMembers() {
    return this.#draining.map(({ address }) => address);
  }

  async #serve(request, response) {
    try {
      const params = Object.fromEntries(new URLSearchParams(await text(request)));
      const { authorization } = request.headers;
      const call = { action: params.Action, params, isEc2: params.Version === EC2_VERSION, authorization };
      call.atMs = Date.now();
      this.calls.push(call);
      const { status, body } = await this.#answer(call);
      response.writeHead(status, { "content-type": "text/xml" }).end(body);
    } catch (error) {
      // A request is incomplete if its sender was killed.
      if (error !== HANG_UP && request.complete) throw error;
      response.destroy();
    }
  }

  async #answer(call) {
    try {
      await this.before(call);
      const reply = await this.#turns.run(() => this.#carryOut(call));
      await this.after(call, reply);
      return reply;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { status: error.status, body: errorXml(call.isEc2, error.code, error.message) };
    }
  }

  async #askMoto({ authorization }, params) {
    const reply = await fetch(this.#motoUrl, {
      method: "POST",
      headers: { authorization, connection: "close" },
      body: new URLSearchParams(params),
    });
    // The names of moto's balancers are in AWS's real domain, and nothing must ever look them up.
    const body = (await reply.text()).replaceAll(".elb.amazonaws.com", ".elb.invalid");
    return { status: reply.status, body };
  }

  async #askEc2(call, action, params) {
    const { body } = await this.#askMoto(call, { Action: action, Version: EC2_VERSION, ...params });
    return body;
  }

  async #carryOut(call) {
    const zone = call.action === "RunInstances" ? await this.#zoneOfLaunch(call) : undefined;
    const repeated = await this.#replay(call, zone);
    if (repeated) return repeated;
    await this.#refuseWhatAwsWould(call, zone);

    const reply = await this.#askMoto(call, call.params);
    if (reply.status !== 200) return reply;
    this.#remember(call, zone, reply);
    this.onEffect(call);
    return { ...reply, body: this.#showDraining(call, this.#showLate(call, reply.body)) };
  }

  async #zoneOfLaunch(call) {
    const subnetId = call.params["NetworkInterface.1.SubnetId"];
    return firstIn(await this.#askEc2(call, "DescribeSubnets", { "SubnetId.1": subnetId }), "availabilityZone");
  }

  /** A client token makes a repeated request return the first reply. A launch's token holds only in its zone. */
  async #replay(call, zone) {
    const { ClientToken } = call.params;
    const first =
      ClientToken && this.made.find((thing) => thing.params.ClientToken === ClientToken && thing.zone === zone);
    if (!first) return undefined;
    if (JSON.stringify(first.params) !== JSON.stringify(call.params)) throw new Refusal("IdempotentParameterMismatch");
    if (zone && (await this.#isTerminated(call, first.id))) throw new Refusal("IdempotentInstanceTerminated");
    return first.reply;
  }

  async #isTerminated(call, instanceId) {
    const listing = await this.#askEc2(call, "DescribeInstances", { "InstanceId.1": instanceId });
    return listing.includes("<name>terminated</name>");
  }

  #hidden() {
    return this.made.filter(({ listedAtMs }) => listedAtMs > Date.now());
  }

  async #refuseWhatAwsWould(call, zone) {
    const { action, params } = call;
    const unknown = this.#hidden().find(({ id }) => Object.values(params).includes(id));
    if (unknown && isMutating(call)) throw new Refusal(CREATIONS[unknown.action].notFound);

    if (action === "RunInstances") this.#checkLaunch(params, zone);
    if (action === "AttachVolume") await this.#checkAttachment(call);
    if (action === "DeleteSecurityGroup" && (await this.#isGroupInUse(call))) throw new Refusal("DependencyViolation");
    const isNameTaken = this.made.some(
      (thing) => thing.action === action && thing.params.Name === params.Name && !thing.isGone,
    );
    if (action === "CreateLoadBalancer" && isNameTaken) throw new Refusal("DuplicateLoadBalancerName");
  }

  #checkLaunch({ UserData = "", ClientToken = "" }, zone) {
    if (Buffer.from(UserData, "base64").length > MAX_USER_DATA_BYTES) {
      throw new Refusal("InvalidParameterValue", 400, "User data is limited to 16384 bytes");
    }
    if (ClientToken.length > 64) throw new Refusal("InvalidParameterValue", 400, "The client token is too long");
    if (this.fullZones.includes(zone)) {
      throw new Refusal("InsufficientInstanceCapacity", 500, `There is not enough capacity in ${zone}.`);
    }
  }

  async #checkAttachment(call) {
    const { InstanceId, VolumeId } = call.params;
    const instance = this.made.find(({ id }) => id === InstanceId);
    if (instance.pendingReads > 0) throw new Refusal("IncorrectState");
    const volume = await this.#askEc2(call, "DescribeVolumes", { "VolumeId.1": VolumeId });
    if (firstIn(volume, "availabilityZone") !== instance.zone) throw new Refusal("InvalidVolume.ZoneMismatch");
    if (firstIn(volume, "instanceId")) throw new Refusal("VolumeInUse");
  }

  /** A group is in use while an instance or a balancer has it, or a rule of another group names it. */
  async #isGroupInUse(call) {
    const { GroupId } = call.params;
    for (const { action, id, params, isGone } of this.made) {
      if (isGone || !Object.values(params).includes(GroupId)) continue;
      if (action !== "RunInstances" || !(await this.#isTerminated(call, id))) return true;
    }
    const groups = elementsOf(firstIn(await this.#askEc2(call, "DescribeSecurityGroups", {}), "securityGroupInfo"));
    return groups.some(({ content }) => content.includes(GroupId) && idOfItem(content, "groupId") !== GroupId);
  }

  #remember({ action, params, atMs }, zone, reply) {
    if (CREATIONS[action]) {
      const id = firstIn(reply.body, CREATIONS[action].idElement);
      this.made.push({ action, id, params, zone, reply, listedAtMs: atMs + this.lagMs, pendingReads: this.slowReads });
    }
    if (action === "DeleteLoadBalancer") this.made.find(({ id }) => id === params.LoadBalancerArn).isGone = true;
    if (action !== "DeregisterTargets") return;
    for (let index = 1; params[`Targets.member.${index}.Id`]; index++) {
      const address = params[`Targets.member.${index}.Id`];
      const port = params[`Targets.member.${index}.Port`];
      this.#draining.push({ group: params.TargetGroupArn, address, port, readsLeft: this.slowReads });
    }
  }

  #showLate({ action, params }, body) {
    if (!LISTINGS[action]) return body;
    const { list, madeBy } = LISTINGS[action];
    const { idElement, notFound } = CREATIONS[madeBy];
    const hidden = this.#hidden();
    return editItems(body, list, ({ content, whole }) => {
      const thing = this.made.find(({ id }) => id === idOfItem(content, idElement));
      if (hidden.includes(thing) && params["Names.member.1"]) throw new Refusal(notFound);
      if (hidden.includes(thing)) return "";
      const isPending = madeBy === "RunInstances" && thing !== undefined && thing.pendingReads-- > 0;
      return isPending ? whole.replace("<name>running</name>", "<name>pending</name>") : whole;
    });
  }

  #showDraining({ action, params }, body) {
    if (action !== "DescribeTargetHealth") return body;
    const isOfGroup = ({ group }) => group === params.TargetGroupArn;
    this.#draining = this.#draining.filter((member) => !isOfGroup(member) || member.readsLeft-- > 0);
    const members = this.#draining.filter(isOfGroup).map(({ address, port }) => {
      const target = `<Target><Id>${address}</Id><Port>${port}</Port></Target>`;
      return `<member>${target}<TargetHealth><State>draining</State></TargetHealth></member>`;
    });
    const opened = body.replace(/<(TargetHealthDescriptions) ?\/>/, "<$1></$1>");
    return opened.replace("</TargetHealthDescriptions>", `${members.join("")}$&`);
  }
}

/** An item's own id comes before any other's of the same name. Only a reservation has its instance's further down. */
function idOfItem(content, idElement) {
  return elementsOf(content).find(({ name }) => name === idElement)?.content ?? firstIn(content, idElement);
}
