// Makes each thing at most once, and finds it again, although replies get lost and AWS lists new things late.
import { randomBytes } from "node:crypto";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { KeyedLimiter } from "../../../../libs/base/waiting.js";
import type { Subject } from "./creation-log.js";
import { AwsError, hasCode, isThrottled } from "./errors.js";
import { type Account, readDelayOf, type Session, waitFor } from "./session.js";

/** Each of these says that an earlier request has made the thing. */
const MADE_ALREADY = [
  "IdempotentParameterMismatch",
  "InvalidGroup.Duplicate",
  "DuplicateLoadBalancerName",
  "DuplicateTargetGroupName",
];

const locks = new KeyedLimiter();

/** Runs `work` while nothing else in this process works on the same thing. */
export function alone<T>({ owner }: Account, { kind, id }: Subject, work: () => Promise<T>): Promise<T> {
  return locks.run(`${owner} ${kind} ${id}`, 1, work);
}

/** Returns the start of every client token with which the thing is made. */
export function tokenPrefixOf({ owner }: Account, { kind, id }: Subject): string {
  return `oakum-${digestOf([owner, kind, id]).slice(0, 24)}-`;
}

/**
 * Records a request and sends it, with the token of any earlier one whose result is still in question. Resolves to the
 * reply, or to undefined if AWS only says that the thing exists.
 */
export async function sendCreation<T>(
  aws: Session,
  subject: Subject,
  send: (token: string) => Promise<T>,
  zone = "",
): Promise<T | undefined> {
  const { reply } = await waitFor(aws, "AWS to stop throttling", async () => {
    const newToken = tokenPrefixOf(aws, subject) + randomBytes(12).toString("hex");
    const { token, isFirst } = await aws.creations.record(subject, newToken, zone);
    try {
      return { reply: await send(token) };
    } catch (error) {
      if (hasCode(error, MADE_ALREADY)) return { reply: undefined };
      // A refusal of a repeated request leaves it open what the first one did.
      if (isFirst && error instanceof AwsError && error.wasRefused) await aws.creations.forget(subject);
      if (isThrottled(error)) return undefined;
      throw error;
    }
  });
  return reply;
}

/** Looks for a thing. If it has lately been asked for, this waits until AWS lists it or would have done so. */
export async function findEvenIfNew<T>(
  aws: Session,
  subject: Subject,
  find: () => Promise<T | undefined>,
): Promise<T | undefined> {
  const creation = await aws.creations.read(subject);
  const listedByMs = creation ? Number(creation.sentAt) + readDelayOf(aws) : 0;
  const { found } = await waitFor(aws, `AWS to list the ${subject.kind} that it may have made`, async () => {
    const isConclusive = Date.now() >= listedByMs;
    const result = await find();
    return (result !== undefined || isConclusive) && { found: result };
  });
  return found;
}

/** Resolves to a thing that AWS has said that it has made, once it is listed. */
async function awaitListed<T>(aws: Session, subject: Subject, find: () => Promise<T | undefined>): Promise<T> {
  const found = await findEvenIfNew(aws, subject, find);
  if (found !== undefined) return found;
  throw new ProviderError("Unreachable", `AWS has made the ${subject.kind}, and does not list it yet`);
}

/** Resolves to the thing that `find` looks for, which `send` makes if it is not there. */
export async function findOrCreate<T>(
  aws: Session,
  subject: Subject,
  find: () => Promise<T | undefined>,
  send: (token: string) => Promise<unknown>,
): Promise<T> {
  async function createUnlessFound(): Promise<T> {
    const found = await find();
    if (found !== undefined) return found;
    await sendCreation(aws, subject, send);
    return awaitListed(aws, subject, find);
  }
  return (await find()) ?? alone(aws, subject, createUnlessFound);
}

/** Deletes a thing with `remove` if it exists, even if it is not listed yet. */
export function findAndDelete<T>(
  aws: Session,
  subject: Subject,
  find: () => Promise<T | undefined>,
  remove: (found: T) => Promise<unknown>,
): Promise<void> {
  return alone(aws, subject, async () => {
    const found = await findEvenIfNew(aws, subject, find);
    if (found !== undefined) {
      await remove(found);
      await waitFor(aws, `the ${subject.kind} to go`, async () => (await find()) === undefined);
    }
    await aws.creations.forget(subject);
  });
}

/** Resolves to the ids of the things of one kind that may exist without being listed yet. */
export async function recentIds(aws: Session, kind: Subject["kind"]): Promise<string[]> {
  const creations = await aws.creations.readAll();
  const sinceMs = Date.now() - readDelayOf(aws);
  return creations.filter((each) => each.kind === kind && Number(each.sentAt) > sinceMs).map(({ id }) => id);
}
