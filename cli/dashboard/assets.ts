import { readFile } from "node:fs/promises";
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
<header id="header">
  <nav>
    <a class="brand" href="#fleet"><img src="icon.svg" alt="" width="22" height="22">oakum</a>
    <span id="project"></span>
    <input id="filter" type="search" aria-label="Filter" placeholder="Filter by name, state, zone or label" autocomplete="off"
      autocapitalize="none" spellcheck="false">
    <span id="connection" role="status">Connecting</span>
  </nav>
  <p id="trouble" hidden><b id="age"></b> <span id="cause" role="alert"></span></p>
</header>
<noscript>This page needs JavaScript. "oakum status" shows the same in a terminal.</noscript>
<main id="page"></main>
</html>
`;

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#0f766e"/>
<path d="M4 8c8 0 8 8 16 8M4 16c8 0 8-8 16-8" fill="none" stroke="#fff" stroke-width="2.5" stroke-linecap="round"/></svg>`;

/** Loads everything that is served apart from the live stream. It is read once, so no request can ever name a file. */
export async function loadAssets(): Promise<ReadonlyMap<string, Asset>> {
  const script = await readFile(packageFile("dist/cli/dashboard/page.js"), "utf8");
  return new Map([
    ["", { type: "text/html", body: SHELL }],
    ["main.js", { type: "text/javascript", body: script }],
    ["style.css", { type: "text/css", body: STYLE }],
    ["icon.svg", { type: "image/svg+xml", body: ICON }],
  ]);
}
