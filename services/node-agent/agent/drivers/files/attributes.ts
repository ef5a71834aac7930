import type { File } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { hasOnlyAttributes } from "../../../../../libs/model/profile/entries.js";
import { type Driver, planEach, type Step } from "../driver.js";
import { NO_SUCH_FILE } from "./edits.js";
import { describeAttributes, type Paths } from "./paths.js";

async function planAttributes(paths: Paths, path: string, file: File): Promise<Step | undefined> {
  const observed = await paths.observe(path);
  if (observed?.type === "directory") throw new Error("it is a directory; declare it under directories");
  if (observed?.type === "link") throw new Error("it is a link; declare the file that it points to");
  if (observed?.type === "other") throw new Error("it is not a regular file");

  const differs = observed && (await paths.compare(observed, file));
  if (differs?.length === 0) return undefined;
  return {
    action: "change",
    target: path,
    detail: describeAttributes(file, differs) + (observed ? "" : ", once the file exists"),
    // A wrong mode on a file of the system, such as /etc/passwd, does harm that no service's restart announces.
    waves: (state) => entryOf(state.files, path),
    async apply(): Promise<void> {
      if (!(await paths.setAttributes(path, file))) throw new Error(NO_SUCH_FILE);
    },
  };
}

/** Keeps the mode and the owner of files whose text is somebody else's. */
export function attributesDriver(paths: Paths): Driver {
  return {
    area: "file",
    plan({ state }) {
      const files = Object.entries(state.files).filter(([, file]) => hasOnlyAttributes(file));
      return planEach(Object.fromEntries(files), (path, file) => planAttributes(paths, path, file));
    },
  };
}
