import { Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { count } from "../../../../../libs/base/text.js";
import { keyIn } from "../../../../../libs/model/rules/users.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Goal, Step } from "../driver.js";
import type { WantedFile } from "../host/file-store.js";
import type { NoteValues } from "../host/notes.js";
import { withEntry } from "../with-entry.js";
import type { LocalAccount, UserSystem } from "./account-store.js";

export const keysPath = ({ home }: LocalAccount): string => `${home}/.ssh/authorized_keys`;

/** The keys in some lines of `authorized_keys`, without their options and comments. */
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

  /** Makes the declared keys the only ones. */
  async authorise(
    name: string,
    keys: readonly string[],
    account: LocalAccount | undefined,
    goal: Goal,
  ): Promise<Step[]> {
    const { accounts, files, notes } = this.#system;
    const seen = account && (await files.observe(keysPath(account), keysFile(OWN_FILE_HEADER, keys, account)));
    const isWritten = seen?.type === "file" && seen.differs.length === 0;
    const isNoted = entryOf(notes.values.authorisedKeys ?? {}, name) !== undefined;
    if (isWritten && isNoted) return [];
    if (isWritten) {
      const apply = (): Promise<void> => this.#noteInherited(name, []);
      return [{ action: "claim", target: name, detail: "", quiet: true, apply }];
    }

    const apply = async (): Promise<void> => {
      const current = (await accounts.all()).get(name);
      if (current === undefined) throw new Error("the account does not exist yet");
      await accounts.ensureSshFolder(current);
      const noted = entryOf(notes.values.authorisedKeys ?? {}, name);
      const earlier = noted ? keysIn(noted.inherited.join("\n")) : await this.#keepOriginal(name, current, goal);
      const inherited = keys.filter((line) => keysIn(line).some((key) => earlier.includes(key)));
      await this.#noteInherited(name, inherited);
      await files.write(keysPath(current), keysFile(OWN_FILE_HEADER, keys, current));
    };
    const replacesOriginal = !isNoted && seen !== undefined && seen.type !== "missing";
    const copy = replacesOriginal ? "; a copy of the present file is kept" : "";
    const detail = `${count(keys.length, "SSH key")}, and no other${copy}`;
    return [{ action: "authorise", target: name, detail, waves: declaredKeysOf(name), apply }];
  }

  /** For an account whose keys are no longer declared. */
  release(name: string, account: LocalAccount | undefined, goal: Goal): Step[] {
    const { accounts, files, notes } = this.#system;
    const noted = entryOf(notes.values.authorisedKeys ?? {}, name);
    const original = entryOf(notes.values.keysBeforeLoan ?? {}, name);
    const isLent = original !== undefined && original.loan === goal.loan;
    const isRemoved = entryOf(goal.state.users, name)?.state === Presence.ABSENT;
    const forget = (): Promise<void> =>
      notes.change((values: NoteValues) => ({
        authorisedKeys: withEntry(values.authorisedKeys, name, undefined),
        keysBeforeLoan:
          isLent && !goal.returning ? values.keysBeforeLoan : withEntry(values.keysBeforeLoan, name, undefined),
      }));

    if (account && isLent && goal.returning) {
      const apply = (): Promise<void> => accounts.restoreKeys(account, original.copy).then(forget);
      return [{ action: "restore", target: name, detail: "the SSH keys that it had before", apply }];
    }
    if (noted === undefined && isLent && !goal.returning) return [];
    if (noted === undefined || account === undefined) {
      return [{ action: "forget", target: name, detail: "", quiet: true, apply: forget }];
    }

    // The original file is not put back, because it may hold keys that a profile has since revoked.
    const staying = isRemoved ? [] : noted.inherited;
    async function apply(): Promise<void> {
      if (account === undefined) return;
      const path = keysPath(account);
      await (staying.length > 0 ? files.write(path, keysFile("", staying, account)) : files.remove(path));
      await forget();
    }
    const left = staying.length > 0 ? `it keeps ${count(staying.length, "key")} that it had before` : "none is left";
    const detail = `the SSH keys that oakum added; ${left}`;
    return [{ action: "revoke", target: name, detail, waves: declaredKeysOf(name), apply }];
  }

  /** Resolves to the keys that the account has had so far. */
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
