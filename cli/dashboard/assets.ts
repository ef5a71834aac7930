import { readdir, readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { packageFile } from "../../libs/base/package-files.js";
import { STYLE } from "./style.js";

export type Asset = Readonly<{ type: string; body: string }>;

const SHELL = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>oakum</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="style.css">
<script type="module" src="main.js"></script>
<header>
  <nav>
    <a class="brand" href="#"><img src="icon.svg" alt="" width="22" height="22">oakum</a>
    <span id="project"></span>
    <input id="filter" type="search" aria-label="Filter" placeholder="Filter by name, state, zone or label" autocomplete="off">
    <span id="connection" role="status">Connecting</span>
  </nav>
  <p id="trouble" role="alert" hidden></p>
</header>
<main id="page"><noscript>This page needs JavaScript. "oakum status" shows the same in a terminal.</noscript></main>
</html>
`;

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#0f766e"/>
<path d="M4 8c8 0 8 8 16 8M4 16c8 0 8-8 16-8" fill="none" stroke="#fff" stroke-width="2.5" stroke-linecap="round"/></svg>`;

/** All that is served but the live stream, by name. It is read once, so no request ever names a file. */
export async function loadAssets(): Promise<ReadonlyMap<string, Asset>> {
  const assets = new Map<string, Asset>([
    ["", { type: "text/html", body: SHELL }],
    ["style.css", { type: "text/css", body: STYLE }],
    ["icon.svg", { type: "image/svg+xml", body: ICON }],
  ]);
  const scripts = pathToFileURL(packageFile("dist/cli/dashboard/browser/"));
  for (const name of (await readdir(scripts)).filter((each) => each.endsWith(".js")))
    assets.set(name, { type: "text/javascript", body: await readFile(new URL(name, scripts), "utf8") });
  return assets;
}
