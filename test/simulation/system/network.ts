// All that passes between two processes takes time, and while there is trouble it can be late, lost or doubled.
import { status } from "@grpc/grpc-js";
import { ApiError } from "../../../libs/rpc/errors.js";

const unreachable = ({ name }) => new ApiError(status.UNAVAILABLE, "", `cannot reach ${name}`);

export class Network {
  hasTrouble = false;

  constructor(scheduler, dice) {
    Object.assign(this, { scheduler, dice });
  }

  /** Never, once the trouble is over. */
  oneIn = (times) => this.hasTrouble && this.dice.oneIn(times);
  lagMs = () => 1 + this.dice.below(this.oneIn(300) ? 20_000 : this.oneIn(20) ? 1_000 : 5);
  isCutOff = ({ alive, cutOffUntilMs }) => !alive || cutOffUntilMs > this.scheduler.nowMs;
  send = (to, act) => this.scheduler.after(this.lagMs(), to, act);

  /** Runs `work` as the process `to`. A request that has left arrives even if its sender has died. */
  call(to, work, { mayRepeat = false } = {}) {
    const from = this.scheduler.current;
    return new Promise((resolve, reject) => {
      const fail = () => this.send(from, () => reject(unreachable(to)));
      if (this.isCutOff(from) || this.isCutOff(to) || this.oneIn(200)) return fail();
      const reply = (settle) => (value) => {
        to.onDeath.delete(fail);
        if (this.isCutOff(from) || this.oneIn(200)) fail();
        else this.send(from, () => settle(value));
      };
      to.onDeath.add(fail);
      this.send(to, () => work().then(reply(resolve), reply(reject)));
      if (mayRepeat && this.oneIn(30)) this.send(to, () => work().catch(() => {}));
    });
  }

  /** One direction of a stream: in order, until it is closed. */
  pipe(to) {
    const arrived = [];
    let lastAtMs = 0;
    let wake = () => {};
    const send = (message) => {
      lastAtMs = Math.max(lastAtMs, this.scheduler.nowMs + this.lagMs());
      this.scheduler.after(lastAtMs - this.scheduler.nowMs, to, () => {
        arrived.push(message);
        wake();
      });
    };
    async function* read() {
      for (;;) {
        if (arrived.length === 0) await new Promise((resolve) => (wake = resolve));
        if (arrived[0] === undefined) return;
        yield arrived.shift();
      }
    }
    return { send, close: () => send(undefined), messages: read() };
  }
}
