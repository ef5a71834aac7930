import { Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { count } from "../../../../../libs/base/text.js";
import { keyIn } from "../../../../../libs/model/rules/users.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Goal, Step } from "../driver.js";
import type { WantedFile } from "../host/file-store.js";
import { withEntry } from "../with-entry.js";
import type { LocalAccount, UserSystem } from "./account-store.js";

export function keysPath({ home }: LocalAccount): string {
  return `${home}/.ssh/authorized_keys`;
}

/** Returns the keys in some lines of `authorized_keys`, without their options and comments. */
function keysIn(text: string): string[] {
  const lines = text.split("\n").filter((line) => !line.trimStart().startsWith("#"));
  return lines.flatMap((line) => keyIn(line)?.encoded ?? []);
}

function keysFile(header: string, lines: readonly string[], { uid, gid }: LocalAccount): WantedFile {
  const content = header + lines.map((line) => `${line}\n`).join("");
  return { content, mode: 0o600, owner: String(uid), group: String(gid) };
}

/** Wrong keys lock people out, so a change of them goes to one host first. */
function declaredKeysOf(name: string): Step["waves"] {
  return (state) => entryOf(state.users, name)?.sshKeys;
}

/** Takes over accounts' `authorized_keys`, and gives them back. */
export class SshKeys {
  readonly #system: UserSystem;

  constructor(system: UserSystem) {
    this.#system = system;
  }

  /** The accounts that have, or are to get back, a file of keys from oakum. */
  get notedAccounts(): string[] {
    const { authorisedKeys, keysBeforeLoan } = this.#system.notes.values;
    return Object.keys({ ...authorisedKeys, ...keysBeforeLoan }).sort();
  }

  /** Returns the steps that make the declared keys the only ones. */
  async authorise(
    name: string,
    keys: readonly string[],
    account: LocalAccount | undefined,
    goal: Goal,
  ): Promise<Step[]> {
    const { files, notes } = this.#system;
    const seen = account && (await files.observe(keysPath(account), keysFile(OWN_FILE_HEADER, keys, account)));
    const isWritten = seen?.type === "file" && seen.differs.length === 0;
    const isNoted = entryOf(notes.values.authorisedKeys ?? {}, name) !== undefined;
    if (isWritten && isNoted) return [];
    if (isWritten) {
      const apply = (): Promise<void> => this.#noteInherited(name, []);
      return [{ action: "claim", target: name, detail: "", quiet: true, apply }];
    }

    const apply = (): Promise<void> => this.#writeKeys(name, keys, goal);
    const replacesOriginal = !isNoted && seen !== undefined && seen.type !== "missing";
    const copy = replacesOriginal ? "; a copy of the present file is kept" : "";
    const detail = `${count(keys.length, "SSH key")}, and no other${copy}`;
    return [{ action: "authorise", target: name, detail, waves: declaredKeysOf(name), apply }];
  }

  /** Returns the steps for an account whose keys are no longer declared. */
  release(name: string, account: LocalAccount | undefined, goal: Goal): Step[] {
    const { accounts, notes } = this.#system;
    const noted = entryOf(notes.values.authorisedKeys ?? {}, name);
    const original = entryOf(notes.values.keysBeforeLoan ?? {}, name);
    const isLent = original !== undefined && original.loan === goal.loan;
    const keepsOriginal = isLent && !goal.returning;
    const forget = (): Promise<void> => this.#forget(name, { keepsOriginal });

    if (account && isLent && goal.returning) {
      const apply = (): Promise<void> => accounts.restoreKeys(account, original.copy).then(forget);
      return [{ action: "restore", target: name, detail: "the SSH keys that it had before", apply }];
    }
    if (noted === undefined && keepsOriginal) return [];
    if (noted === undefined || account === undefined) {
      return [{ action: "forget", target: name, detail: "", quiet: true, apply: forget }];
    }

    // The original file is not put back, because it may hold keys that a profile has since revoked.
    const isRemoved = entryOf(goal.state.users, name)?.state === Presence.ABSENT;
    return [this.#revokeStep(name, account, isRemoved ? [] : noted.inherited, forget)];
  }

  #revokeStep(name: string, account: LocalAccount, keptKeys: readonly string[], forget: () => Promise<void>): Step {
    const { files } = this.#system;
    async function apply(): Promise<void> {
      if (keptKeys.length > 0) await files.write(keysPath(account), keysFile("", keptKeys, account));
      else await files.remove(keysPath(account));
      await forget();
    }

    const left = keptKeys.length > 0 ? `it keeps ${count(keptKeys.length, "key")} that it had before` : "none is left";
    const detail = `the SSH keys that oakum added; ${left}`;
    return { action: "revoke", target: name, detail, waves: declaredKeysOf(name), apply };
  }

  /** Writes the file, and first notes which of the keys the account had before oakum managed it. */
  async #writeKeys(name: string, keys: readonly string[], goal: Goal): Promise<void> {
    const { accounts, files, notes } = this.#system;
    const account = (await accounts.all()).get(name);
    if (account === undefined) throw new Error("the account does not exist yet");
    await accounts.ensureSshFolder(account);

    const noted = entryOf(notes.values.authorisedKeys ?? {}, name);
    const earlier = noted ? keysIn(noted.inherited.join("\n")) : await this.#keepOriginal(name, account, goal);
    const inherited = keys.filter((line) => keysIn(line).some((key) => earlier.includes(key)));
    await this.#noteInherited(name, inherited);
    await files.write(keysPath(account), keysFile(OWN_FILE_HEADER, keys, account));
  }

  #forget(name: string, { keepsOriginal }: Readonly<{ keepsOriginal: boolean }>): Promise<void> {
    return this.#system.notes.change(({ authorisedKeys, keysBeforeLoan }) => ({
      authorisedKeys: withEntry(authorisedKeys, name, undefined),
      keysBeforeLoan: keepsOriginal ? keysBeforeLoan : withEntry(keysBeforeLoan, name, undefined),
    }));
  }

  /** Copies the account's own file of keys, and resolves to the keys in it. */
  async #keepOriginal(name: string, account: LocalAccount, { loan }: Goal): Promise<string[]> {
    const { accounts, notes } = this.#system;
    const text = await accounts.readKeys(account);
    if (text === undefined || text.startsWith(OWN_FILE_HEADER)) return [];
    const copy = await accounts.copyKeys(account);
    if (loan && entryOf(notes.values.keysBeforeLoan ?? {}, name)?.loan !== loan) {
      await notes.change(({ keysBeforeLoan }) => ({ keysBeforeLoan: { ...keysBeforeLoan, [name]: { loan, copy } } }));
    }
    return keysIn(text);
  }

  #noteInherited(name: string, inherited: string[]): Promise<void> {
    return this.#system.notes.change(({ authorisedKeys }) => ({
      authorisedKeys: { ...authorisedKeys, [name]: { inherited } },
    }));
  }
}
