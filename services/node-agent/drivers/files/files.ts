import { type File, Presence } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { Notes } from "../notes.js";

/** An empty owner or group is left as it is. */
export type WantedFile = Readonly<{ content: string; mode: number; owner: string; group: string }>;
export type Aspect = "content" | "mode" | "owner" | "group";
export type FileObservation =
  Readonly<{ type: "missing" | "link" | "other" }> | Readonly<{ type: "file"; differs: readonly Aspect[] }>;

export interface FileStore {
  /** A link is never followed. Without `wanted`, only the type is of interest. */
  observe(path: string, wanted?: WantedFile): Promise<FileObservation>;
  /** Puts the whole file in place at once. */
  write(path: string, wanted: WantedFile): Promise<void>;
  remove(path: string): Promise<void>;
}

export function filesDriver(store: FileStore, notes: Notes): Driver {
  async function stepFor(path: string, file: File): Promise<Step | undefined> {
    const { content = "", owner, group } = file;
    const wanted =
      file.state === Presence.ABSENT ? undefined : { content, owner, group, mode: Number.parseInt(file.mode, 8) };
    const seen = await store.observe(path, wanted);
    if (seen.type === "other") throw new Error("it is a folder or a device, which oakum never replaces; move it away");
    if (wanted ? seen.type === "file" && seen.differs.length === 0 : seen.type === "missing") return undefined;

    const restarts = seen.type !== "file" || !wanted || seen.differs.includes("content") ? file.restart : [];
    const what =
      seen.type === "file"
        ? seen.differs.join(", ")
        : seen.type === "link"
          ? "in place of a link"
          : `new, mode ${file.mode}`;
    const details = [wanted ? what : "", restarts.length > 0 ? `then restart ${restarts.join(", ")}` : ""];
    return {
      action: wanted ? "write" : "remove",
      target: path,
      detail: details.filter(Boolean).join("; "),
      async apply(): Promise<void> {
        // Noted first, so that a crash after the write cannot lose the restart.
        const newlyOwed = restarts.filter((unit) => !notes.values.pendingRestarts.includes(unit));
        await notes.add("pendingRestarts", newlyOwed);
        await (wanted ? store.write(path, wanted) : store.remove(path)).catch(async (error: unknown) => {
          for (const unit of newlyOwed) await notes.remove("pendingRestarts", unit);
          throw error;
        });
      },
    };
  }

  return {
    area: "file",
    async plan({ state }): Promise<DriverPlan> {
      const plan: DriverPlan = { steps: [], blocked: [] };
      for (const [path, file] of sortedEntries(state.files)) {
        try {
          const step = await stepFor(path, file);
          if (step) plan.steps.push(step);
        } catch (error) {
          plan.blocked.push({ target: path, message: messageOf(error) });
        }
      }
      return plan;
    },
  };
}
