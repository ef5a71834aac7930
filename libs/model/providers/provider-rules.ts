import type {
  Constraints,
  InfrastructureSpec,
  Ingress,
  MachineClass,
  Provider,
  ProviderSpec,
  SubnetSpec,
} from "../../api/index.js";
import type { Whole } from "../../api/kind.js";
import type { Labels } from "../../api/labels.js";
import type { Field } from "../manifest/field.js";

/** What a type of provider can do. Code outside a type's own files asks for these, and never for the type's name. */
export type ProviderCapabilities = Readonly<{
  /** Its hosts exist before oakum and outlive it. A machine borrows one, and gives it back when it is removed. */
  usesExistingHosts: boolean;
  /** Its instances are simulated inside the provisioner's process. */
  isSimulated: boolean;
  /** It finds out its zones by itself, so a Provider that lists none may still have some. */
  discoversZones: boolean;
  /** A Subnet can belong to it. */
  hasNetworks: boolean;
  /** It can make the load balancer of an ingress. */
  hasLoadBalancers: boolean;
  /** Its hosts find the hub by themselves, so the Provider takes no `hub` or `publicHub`. */
  findsHub: boolean;
  /** Its hosts have no route out, and get their packages and images from the hub's mirrors. */
  needsHubMirrors: boolean;
}>;

/** Something that a machine can ask of its provider: one of its own fields, or one of its constraints. */
export type MachineOption = keyof Constraints | Exclude<keyof MachineClass, "provider" | "constraints">;

/** What virtual machines offer, as a start for a type's `machineOptions`. */
export const VIRTUAL_MACHINE_OPTIONS: readonly MachineOption[] = [
  "cores",
  "memory",
  "architecture",
  "rootDisk",
  "os",
  "volumes",
  "spaces",
  "excludedSpaces",
  "bindings",
];

/** What admission and the planners know about one type of provider. */
export interface ProviderRules {
  readonly capabilities: ProviderCapabilities;
  /** Whether a Provider of this type lists images to boot from. */
  readonly images: "required" | "optional" | "refused";
  /** What a machine may ask for. Admission refuses anything else, so that no setting is silently ignored. */
  readonly machineOptions: readonly MachineOption[];
  /** Checks the type's own settings, which are at `field`, and fills in their defaults. */
  admitSettings(spec: ProviderSpec, field: Field): void;
  /** Checks an edit of the type's own settings, which are at `field`. */
  checkChange?(spec: ProviderSpec, stored: Whole<Provider>, field: Field): void;
  /** Checks the `source` of an image. Without this, any text is accepted. */
  checkImageSource?(source: string, field: Field): void;
  /** Returns why its instances cannot run this `os`, if they cannot. */
  findOsProblem?(os: string): string | undefined;
  /** Returns why its instances cannot have this volume, if they cannot. */
  findVolumeProblem?(name: string, volume: MachineVolume, spec: ProviderSpec): string | undefined;
  /** Returns why its instances cannot have the values that a machine gives to any other options. */
  findMachineProblems?(machine: MachineClass): string[];
  /** Checks the spec of a Subnet that belongs to the Provider. */
  checkSubnet?(subnet: SubnetSpec, field: Field): void;
  /** Checks an ingress of a cluster whose infrastructure is at the Provider. */
  checkIngress?(ingress: Ingress, field: Field): void;
  /** Checks the endpoint and the network of a Kubernetes cluster whose infrastructure is at the Provider. */
  checkKubernetesNetwork?(infrastructure: InfrastructureSpec, field: Field): void;
  /** Returns, by name, the existing hosts that oakum is to enrol for the Provider. */
  listedHosts?(spec: ProviderSpec): ListedHosts;
}

type MachineVolume = MachineClass["volumes"][string];

export type ListedHosts = Readonly<Record<string, Readonly<{ labels: Labels }>>>;
