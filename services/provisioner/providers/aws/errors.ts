// What AWS's errors mean for a retry, and what the user can do about them.
import { ProviderError } from "../../../../libs/backends/backend.js";
import { codeOf, messageOf } from "../../../../libs/base/errors.js";

type Meaning = Readonly<{
  reason: ConstructorParameters<typeof ProviderError>[0];
  remedy: string;
  zonal?: boolean;
  /** AWS's own message is left out, because it quotes the signed request with its session token. */
  hidesMessage?: boolean;
}>;

const THROTTLED = /^(RequestLimitExceeded|Throttling(Exception)?|RequestThrottled)$/;

/** The first pattern that matches an error's code decides. */
const MEANINGS: readonly (readonly [RegExp, Meaning])[] = [
  [THROTTLED, { reason: "Unreachable", remedy: "if this lasts, lower the Provider's maxParallel" }],
  [
    /^(Server\.)?Insufficient\w*Capacity$/,
    { reason: "InsufficientResources", zonal: true, remedy: "if every zone is full, choose another type" },
  ],
  [
    /^InsufficientFreeAddressesInSubnet$/,
    { reason: "InsufficientResources", zonal: true, remedy: "free some addresses, or use a larger subnet" },
  ],
  [
    /^(Unsupported|VolumeTypeNotAvailableInZone)$/,
    { reason: "InsufficientResources", zonal: true, remedy: "choose a type that the zone offers" },
  ],
  [
    /LimitExceeded$|^TooMany(LoadBalancers|TargetGroups|Targets)/,
    { reason: "InsufficientResources", remedy: "raise the account's quota in Service Quotas, or use less" },
  ],
  [
    /^CredentialsProviderError$/,
    { reason: "CreateError", remedy: "set aws.accessKey, or give oakum's provisioner service credentials for AWS" },
  ],
  [
    /^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|IncompleteSignature|ExpiredToken|RequestExpired)/,
    { reason: "CreateError", hidesMessage: true, remedy: "check the credentials, and the clock of oakum's server" },
  ],
  [
    /^(UnauthorizedOperation|AccessDenied)/,
    { reason: "CreateError", remedy: "grant oakum the IAM policy in examples/aws-iam-policy.json" },
  ],
  [
    /^(OptInRequired|PendingVerification|Blocked)$/,
    { reason: "CreateError", remedy: "settle this in the AWS console" },
  ],
  [
    /^InvalidAMIID\./,
    { reason: "InvalidConfiguration", remedy: "correct the Provider's images; an AMI's id differs in each region" },
  ],
  [/^InvalidSubnet/, { reason: "InvalidConfiguration", remedy: "correct the subnet's id" }],
  [
    /^(InvalidParameter|InvalidBlockDeviceMapping|InvalidConfigurationRequest|ValidationError|UnsupportedOperation)/,
    { reason: "InvalidConfiguration", remedy: "correct the Provider or the machine" },
  ],
];

const NO_ANSWER: Meaning = { reason: "Unreachable", remedy: "if this lasts, check aws.region and the way to AWS" };
const OTHER_REFUSAL: Meaning = { reason: "CreateError", remedy: "" };

/** A call to AWS that has failed. */
export class AwsError extends ProviderError {
  /** AWS's name for the error, such as `InvalidGroup.NotFound`. */
  readonly code: string;
  /** Whether it is certain that the call has had no effect. */
  readonly wasRefused: boolean;

  constructor(code: string, description: string, { reason, remedy, zonal = false }: Meaning, wasRefused: boolean) {
    super(reason, remedy ? `${description}; ${remedy}` : description, zonal);
    this.code = code;
    this.wasRefused = wasRefused;
  }
}

/** What the SDK adds to the errors that it throws. */
type SdkError = Error & Readonly<{ Code?: string; $metadata?: { httpStatusCode?: number; attempts?: number } }>;

function knownMeaningOf(code: string): Meaning | undefined {
  return MEANINGS.find(([pattern]) => pattern.test(code))?.[1];
}

/** Drops a kilobyte of encoded text that only AWS can read, and the final full stop. */
function shorten(message: string): string {
  return message.replace(/\s*Encoded authorization failure message:.*/s, "").replace(/\.\s*$/, "");
}

/** Classifies what the SDK has thrown for a call of `action`. */
export function awsErrorOf(action: string, thrown: unknown): AwsError {
  const error: SdkError = thrown instanceof Error ? thrown : new Error(String(thrown));
  const code = error.Code ?? codeOf(error) ?? error.name;
  const { httpStatusCode = 0, attempts = 1 } = error.$metadata ?? {};
  // EC2 reports throttling and a full zone with a status of 5xx, although it has done nothing.
  const isClientError = httpStatusCode >= 400 && httpStatusCode < 500;
  const meaning = knownMeaningOf(code) ?? (isClientError ? OTHER_REFUSAL : NO_ANSWER);
  // The error is that of the SDK's last attempt, and says nothing of the earlier ones.
  const wasRefused = meaning !== NO_ANSWER && attempts === 1;
  const detail = meaning.hidesMessage ? "" : `: ${shorten(messageOf(error))}`;
  return new AwsError(code, `${action} has failed with ${code}${detail}`, meaning, wasRefused);
}

/** Classifies the reason for which EC2 has ended an instance that it was still starting. */
export function launchErrorOf(instanceId: string, code: string, message: string): AwsError {
  const cause = shorten(message) || "no reason given";
  const description = `EC2 has ended the instance ${instanceId} as it started: ${cause}`;
  return new AwsError(code, description, knownMeaningOf(code) ?? OTHER_REFUSAL, false);
}

export function hasCode(error: unknown, codes: readonly string[]): boolean {
  return error instanceof AwsError && codes.includes(error.code);
}

export function isThrottled(error: unknown): boolean {
  return error instanceof AwsError && THROTTLED.test(error.code);
}

/** Resolves to the result of a call, or to undefined if it fails with one of these codes. */
export async function ignoring<T>(codes: readonly string[], call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, codes)) return undefined;
    throw error;
  }
}

export function invalid(message: string): ProviderError {
  return new ProviderError("InvalidConfiguration", message);
}
