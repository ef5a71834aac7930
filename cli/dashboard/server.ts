import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type Address, formatAddress } from "../../libs/base/address.js";
import { messageOf } from "../../libs/base/errors.js";
import { warn } from "../output/terminal.js";
import { type Asset, loadAssets } from "./assets.js";
import { refusalOf, SECURITY_HEADERS } from "./guard.js";
import type { LiveFleet } from "./live-fleet.js";
import { streamPage } from "./stream.js";

export type Dashboard = Readonly<{ url: string; close(): void }>;

const plain = (message: string): Asset => ({ type: "text/plain", body: `${message}\n` });

function send(response: ServerResponse, status: number, { type, body }: Asset): void {
  response.writeHead(status, { "Content-Type": `${type}; charset=utf-8`, Allow: "GET" }).end(body);
}

/** Starts the dashboard's HTTP server. Every address under it begins with a random token. */
export async function serveDashboard(live: LiveFleet, address: Address): Promise<Dashboard> {
  const assets = await loadAssets();
  const token = randomBytes(24).toString("hex");
  const server = createServer((request, response) => {
    for (const [header, value] of Object.entries(SECURITY_HEADERS)) response.setHeader(header, value);
    // The path is /TOKEN/NAME?QUERY.
    const [, given = "", name, query] = /^\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(request.url ?? "") ?? [];
    const refusal = refusalOf(request, given, token);
    const asset = assets.get(name ?? "");
    if (refusal) send(response, refusal.status, plain(refusal.message));
    else if (name === undefined) response.writeHead(307, { Location: `/${token}/` }).end();
    else if (asset) send(response, 200, asset);
    else if (name !== "live") send(response, 404, plain("The dashboard has no such page."));
    else
      streamPage(live, new URLSearchParams(query), response).catch((error: unknown) => {
        warn([`cannot show a page: ${messageOf(error)}`]);
        response.destroy();
      });
  });
  await once(server.listen(address), "listening").catch((cause: unknown) => {
    const remedy = "choose another port with --listen, or port 0 for a free one";
    throw new Error(`cannot listen on ${formatAddress(address)}: ${messageOf(cause)}; ${remedy}`, { cause });
  });
  const { port } = server.address() as AddressInfo;
  return {
    url: `http://${formatAddress({ ...address, port })}/${token}/`,
    close: () => server.close().closeAllConnections(),
  };
}
