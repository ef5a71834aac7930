// The repositories of Kubernetes' packages. There is one for each minor, upstream or on a mirror.
import { type KubernetesPackages, Repository } from "../../api/index.js";
import { SUPPORTED_MINORS } from "./support.js";

const UPSTREAM_URL = "https://pkgs.k8s.io";
const UPSTREAM_FINGERPRINT = "DE15B14486CD377B9E876E1A234654DA9A296436";

/** Matches the minor in a repository's URL. What comes before it may be a mirror's path. */
const MINOR_IN_URL = /(?<=\/core:\/stable:\/v)\d+\.\d+/;
/** Two years of releases, so that an old release of oakum still finds a minor whose repository is maintained. */
const MINORS_AHEAD = 6;

export type PackageFormat = "deb" | "rpm";

const KEY_FILES = { deb: "Release.key", rpm: "repodata/repomd.xml.key" };

/** Returns a version's minor, such as `1.34`. */
export const minorName = (version: string): string => version.split(".", 2).join(".");
export const repositoryName = (version: string): string => `kubernetes-${minorName(version)}`;

/** Returns the URL that comes before each minor's path. */
export const packagesUrl = ({ url }: Partial<KubernetesPackages>): string => (url || UPSTREAM_URL).replace(/\/+$/, "");

/** Returns the repository of a version's minor. */
export function kubernetesRepository(
  packages: Partial<KubernetesPackages>,
  version: string,
  format: PackageFormat,
): Repository {
  const base = packagesUrl(packages);
  const key = packages.key ?? "";
  const location = { url: `${base}/core:/stable:/v${minorName(version)}/${format}/`, suite: "/" };
  if (key !== "") return Repository.fromPartial({ ...location, key });

  // A mirror may sign with a key of its own, but plain http cannot vouch for one.
  const keyFingerprint = base === UPSTREAM_URL || base.startsWith("http:") ? UPSTREAM_FINGERPRINT : "";
  return Repository.fromPartial({ ...location, keyUrl: location.url + KEY_FILES[format], keyFingerprint });
}

/** Returns the same repository for another minor. */
export function forMinor(repository: Repository, version: string): Repository {
  const move = (url: string): string => url.replace(MINOR_IN_URL, minorName(version));
  return { ...repository, url: move(repository.url), keyUrl: move(repository.keyUrl) };
}

/**
 * Lists where later minors have their copies of a key, the nearest first. It is empty for a key that is not
 * Kubernetes'.
 */
export function laterKeyUrls(keyUrl: string): string[] {
  const [major, keyMinor] = MINOR_IN_URL.exec(keyUrl)?.[0].split(".").map(Number) ?? [];
  if (keyMinor === undefined) return [];
  const newestSupported = Number(SUPPORTED_MINORS.at(-1)?.minor.split(".")[1]);
  const urls: string[] = [];
  for (let minor = keyMinor + 1; minor <= Math.max(keyMinor, newestSupported) + MINORS_AHEAD; minor++) {
    urls.push(keyUrl.replace(MINOR_IN_URL, `${major}.${minor}`));
  }
  return urls;
}
