import { type Address, parseAddress } from "../../libs/base/address.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";

export type ListenOptions = Readonly<{ listen: string; listenPublic?: string; advertise?: string }>;
export type ListenAddresses = Readonly<{ listen: Address; listenPublic: Address; advertise: string | undefined }>;

const HOST_NAME_OR_IPV4 = /^[A-Za-z0-9._-]+$/;
/** An IPv6 address has at least two colons, which tells it apart from `HOST:PORT`. */
const IPV6 = /^[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*$/;

/** Port 0 asks the system for a free port, so it stays 0. */
function withNextPort({ host, port }: Address): Address {
  return { host, port: port === 0 ? 0 : port + 1 };
}

export function parseListenOptions(options: ListenOptions): ListenAddresses {
  const { advertise } = options;
  if (advertise !== undefined && !HOST_NAME_OR_IPV4.test(advertise) && !IPV6.test(advertise)) {
    throw new UsageError(`--advertise takes a host name or an address with no port, not ${quote(advertise)}`);
  }

  const listen = parseAddress(options.listen);
  const listenPublic = options.listenPublic ? parseAddress(options.listenPublic) : withNextPort(listen);
  return { listen, listenPublic, advertise };
}
