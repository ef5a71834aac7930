import { kinds } from "../../../libs/api/kinds.js";
import type { ServiceContext } from "../../../libs/system/service.js";
import type { Part } from "../part.js";

export function gitPart(
  _: ServiceContext,
): Part<"syncGitSource" | "planGitSource" | "readGitSecrets" | "editGitSecrets"> {
  const call = { access: "write", handle: () => Promise.reject(new Error("not built")) } as const;
  return {
    calls: { syncGitSource: call, planGitSource: call, readGitSecrets: call, editGitSecrets: call },
    kinds: [kinds.gitSource],
    prepare: () => async () => undefined,
  };
}
