import { Reference } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { groupBy } from "../../libs/base/order.js";
import { listSome } from "../../libs/base/text.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { showEffectOnHosts } from "../client/profile-deletion.js";
import { kindArgument } from "../client/resources.js";
import { describeKept, volumesOf } from "../client/volumes.js";
import { waitUntilGone } from "../client/wait.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, requireConsent, table, tell } from "../output/terminal.js";

type DeleteOptions = ProjectOptions & OutputOptions & Readonly<{ yes?: boolean; wait?: boolean; timeout: number }>;

export async function remove(word: string, name: string, options: DeleteOptions): Promise<void> {
  const kind = kindArgument(word);
  await withApi("delete", async (api) => {
    const asked = Reference.fromPartial({ kind: kind.name, project: options.project, name });
    const [resource = asked, ...dependents] = (await api.delete({ resource: asked, dryRun: true })).deleted;
    if (dependents.length > 0) {
      const rows = [...groupBy(dependents, (gone) => gone.kind)].map(([of, all]) => [
        `  ${of}`,
        listSome(
          all.map((r) => r.name),
          10,
        ),
      ]);
      tell(`With ${kind.name} ${name} go:`, ...table(rows));
    }
    tell(...describeKept(await volumesOf(api, [resource, ...dependents])));
    await showEffectOnHosts(api, [resource]);
    if (!options.yes)
      await requireConsent(
        `Delete ${kind.name} ${name}${kind === kinds.volume ? ", with all its data" : ""}?`,
        "deleted",
      );

    // By uid, so that what goes is what was shown.
    const { deleted } = await api.delete({ resource, dryRun: false });
    if (options.wait) await waitUntilGone(api, kind, options.project, resource.uid, { timeoutMs: options.timeout });
    if (options.output)
      printData({ items: deleted.map((gone) => printMessage("oakum.common.v1.Reference", gone)) }, options.output);
    else print(`${kind.name} ${name} ${options.wait || dependents.length === 0 ? "deleted" : "is being deleted"}`);
  });
}
