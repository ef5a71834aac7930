// Get, List and Watch, for any kind.
import { status } from "@grpc/grpc-js";
import type { GetRequest, ListRequest, WatchRequest } from "../../api/index.js";
import { type AnyResource, DEFAULT_PROJECT, type Entry, isKind, type Kind, kinds } from "../../api/kinds.js";
import { matchesSelector, parseSelector, type Requirement } from "../../api/labels.js";
import { nearest, quote } from "../../base/text.js";
import { ANY_PROJECT, type Rights, type Scope } from "../../rpc/access.js";
import { ApiError, invalidArgument } from "../../rpc/errors.js";
import type { Call, Send } from "../../rpc/handlers.js";
import { CompactedError } from "../../store/change-log.js";
import type { Store } from "../../store/store.js";

export type ListedPage<T> = { items: T[]; nextPageToken: string; resumeToken: string };

export type Watched<T> = { changed: T[]; removed: T[]; resumeToken: string };

type WatchedChange = Entry & Readonly<{ removed: boolean; previousLabels?: Record<string, string> | undefined }>;

/**
 * A message is sent once it passes this size. With one more resource of the largest size, it still fits gRPC's usual 4
 * MiB.
 */
const MESSAGE_BYTES = 2 * 1024 * 1024;

/** A watch with no changes is still sent a fresh token this often, before compaction makes its old one expire. */
const PROGRESS_EVERY_MS = 60_000;

const DEFAULT_PAGE_SIZE = 500;

const MAX_PAGE_SIZE = 1_000;

export function pageSize(asked: number): number {
  return Math.min(asked || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
}

/** Refuses what cannot be a name with a clear error, before Postgres refuses it with an obscure one. */
export function checkedName(field: string, name: string): string {
  if (/^[a-z0-9.-]{1,100}$/.test(name)) return name;
  throw invalidArgument(field, name ? `${quote(name)} is not a name; names are in lower case` : "is required");
}

/** Returns the project's name, or throws if there is no such project, so that a misspelt one does not look empty. */
export async function existingProject(store: Store, given: string): Promise<string> {
  if (given === "" || given === DEFAULT_PROJECT) return DEFAULT_PROJECT;
  return (await getResource(store, kinds.project, { project: "", name: checkedName("project", given) })).metadata.name;
}

function withoutSecrets<T extends AnyResource>(kind: Kind<T>, resource: T): T {
  return isKind({ kind, resource }, kinds.secret) ? kind.complete({ ...resource, spec: {} }) : resource;
}

function selectorOf(text: string): Requirement[] {
  const selector = parseSelector(text);
  if ("problem" in selector) throw invalidArgument("label_selector", selector.problem);
  return selector;
}

function resumeToken(store: Store, revision: number): string {
  return `${store.changes.epoch}.${revision}`;
}

function expired(): ApiError {
  const message = "the changes after this resume token are no longer kept; list again, or watch with no token";
  return new ApiError(status.OUT_OF_RANGE, "RESUME_TOKEN_EXPIRED", message);
}

/** A page token is a resume token, a dot and the last name of the page. */
function readToken(store: Store, field: string, token: string): { revision: number; after: string } {
  const [, epoch, revision, after = ""] = /^([0-9a-f]{8})\.(\d{1,15})(?:\.([a-z0-9.-]+))?$/.exec(token) ?? [];
  if (epoch === undefined) throw invalidArgument(field, "is not a token from oakum; pass one back unchanged");
  if (epoch !== store.changes.epoch) throw expired();
  return { revision: Number(revision), after };
}

export async function getResource<T extends AnyResource>(store: Store, kind: Kind<T>, request: GetRequest): Promise<T> {
  const project = kind.inProject ? await existingProject(store, request.project) : "";
  const resource = await store.get(kind, project, checkedName("name", request.name));
  if (resource) return withoutSecrets(kind, resource);

  const { items } = await store.page(kind, { project, limit: MAX_PAGE_SIZE });
  const names = items.map(({ metadata }) => metadata.name);
  const guess = nearest(request.name, names);
  const remedy = guess ? `did you mean ${quote(guess)}?` : `\`oakum get ${kind.plural.toLowerCase()}\` lists them`;
  throw new ApiError(status.NOT_FOUND, "NOT_FOUND", `there is no ${kind.name} named ${quote(request.name)}; ${remedy}`);
}

export async function listResources<T extends AnyResource>(
  store: Store,
  kind: Kind<T>,
  request: ListRequest,
  rights: Rights,
): Promise<ListedPage<T>> {
  const from = request.pageToken ? readToken(store, "page_token", request.pageToken) : undefined;
  const scope = kind.inProject
    ? { project: await existingProject(store, request.project) }
    : { project: "", names: rights.projects };
  const page = await store.page(kind, {
    ...scope,
    selector: selectorOf(request.labelSelector),
    after: from?.after ?? "",
    limit: pageSize(request.pageSize),
  });
  const token = resumeToken(store, from?.revision ?? page.revision);
  return {
    items: page.items.map((item) => withoutSecrets(kind, item)),
    nextPageToken: page.more ? `${token}.${page.items.at(-1)?.metadata.name}` : "",
    resumeToken: token,
  };
}

/** Streams changes until the call ends. Without a resume token, it first sends the resources as they are now. */
export async function watchResources<T>(
  store: Store,
  watched: readonly Kind[],
  request: WatchRequest,
  output: Readonly<{ wrap: (entry: Entry) => T; send: Send<Watched<T>>; call: Call }>,
): Promise<void> {
  const { send, call } = output;
  const { signal } = call;
  const { projects } = call.rights;
  const isVisible = ({ kind, resource }: Entry): boolean =>
    kind.inProject || (projects?.includes(resource.metadata.name) ?? true);
  const wrap = ({ kind, resource }: Entry): T => output.wrap({ kind, resource: withoutSecrets(kind, resource) });
  const project = watched.some(({ inProject }) => inProject) ? await existingProject(store, request.project) : "";
  const selector = selectorOf(request.labelSelector);
  const isSelected = ({ resource }: Entry): boolean => matchesSelector(resource.metadata.labels, selector);

  async function sendCurrent(): Promise<number> {
    const { entries, revision } = await store.snapshot(watched, project);
    let changed: T[] = [];
    let bytes = 0;
    for (const entry of entries.filter(isVisible).filter(isSelected)) {
      if (bytes > MESSAGE_BYTES) {
        await send({ changed, removed: [], resumeToken: "" });
        changed = [];
        bytes = 0;
      }
      changed.push(wrap(entry));
      bytes += entry.kind.encode(entry.resource).length;
    }
    await send({ changed, removed: [], resumeToken: resumeToken(store, revision) });
    return revision;
  }

  /** A resource whose labels no longer match the selector is reported as removed. */
  function watchMessageOf(revision: number, changes: readonly WatchedChange[]): Watched<T> {
    const message: Watched<T> = { changed: [], removed: [], resumeToken: resumeToken(store, revision) };
    for (const change of changes.filter(isVisible)) {
      if (!change.removed && isSelected(change)) message.changed.push(wrap(change));
      else if (change.previousLabels && matchesSelector(change.previousLabels, selector))
        message.removed.push(wrap(change));
    }
    return message;
  }

  const after = request.resumeToken
    ? readToken(store, "resume_token", request.resumeToken).revision
    : await sendCurrent();
  let sentAtMs = performance.now();
  try {
    for await (const { revision, changes } of store.changes.watch({ kinds: watched, project, after, signal })) {
      const message = watchMessageOf(revision, changes);
      const isEmpty = message.changed.length + message.removed.length === 0;
      if (isEmpty && performance.now() - sentAtMs < PROGRESS_EVERY_MS) continue;
      sentAtMs = performance.now();
      await send(message);
    }
  } catch (error) {
    throw error instanceof CompactedError ? expired() : error;
  }
}

/** Returns the project in which a list or a watch needs rights. Any caller may list Projects, and sees only its own. */
export function scopeOf(read: readonly Kind[], project: string): Scope {
  return read.length > 0 && read.every(({ inProject }) => !inProject) ? ANY_PROJECT : project;
}
