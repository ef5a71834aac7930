/** The dashboard's style sheet: colours, header, page layout, tables and lists, then the rules for narrow screens. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --line: #e1e4e9; --text: #1b2129; --quiet: #5d6775; --link: #0f766e;
  --ready: #126b34; --working: #1853bb; --resting: #7d4f00; --failing: #b01f1f; --simulated: #6d45c4;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1318; --card: #181d24; --line: #2b333d; --text: #e4e8ee; --quiet: #98a3b1; --link: #54d1c1;
    --ready: #56cf82; --working: #79adff; --resting: #e6b450; --failing: #ff8585; --simulated: #b9a0f7;
  }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0; background: var(--page); color: var(--text); font: 14px/1.45 Inter, system-ui, sans-serif; }
a { color: var(--link); text-decoration: none; }
a:hover { text-decoration: underline; }
p, h1, h2, dl, dd, ul { margin: 0; padding: 0; }
code { font: 0.92em ui-monospace, monospace; }
b { font-weight: 600; }
.quiet, .empty, th, dt, #project { color: var(--quiet); }
.text { white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: isolate; }
.ready { --tone: var(--ready); }
.working { --tone: var(--working); }
.resting { --tone: var(--resting); }
.failing { --tone: var(--failing); }
.simulated { --tone: var(--simulated); }

header { position: sticky; top: 0; z-index: 1; background: var(--card); border-bottom: 1px solid var(--line); }
nav, main { max-width: 1240px; margin: auto; padding: 10px 20px; }
nav { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 16px; min-height: 52px; }
.brand { display: flex; align-items: center; gap: 8px; color: inherit; font-size: 16px; font-weight: 650; }
#project { flex: 1; min-width: 0; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
#filter { width: 290px; padding: 5px 10px; font: inherit; color: inherit; background: var(--page);
  border: 1px solid var(--line); border-radius: 6px; }
#connection { color: var(--quiet); font-weight: 550; }
#connection::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px;
  border-radius: 50%; background: currentColor; }
[data-connection="live"] #connection { color: var(--ready); }
[data-connection="lost"] #connection { color: var(--failing); }
body:not([data-connection="live"]) main { filter: grayscale(1); }
#trouble { padding: 8px 20px; text-align: center; overflow-wrap: anywhere; color: var(--failing);
  background: color-mix(in srgb, var(--failing) 12%, transparent); }

main { display: grid; grid-template-columns: minmax(0, 1fr); gap: 14px; padding-block: 18px 40px; }
.heading { display: grid; gap: 4px; }
h1 { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 10px; overflow-wrap: anywhere; font-size: 22px; font-weight: 650; }
h2 { padding: 10px 16px; font-size: 14px; font-weight: 650; }
section, .tile { background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
section { overflow-x: auto; }
.empty, .pager { padding: 8px 16px; border-top: 1px solid var(--line); }
.pager { display: flex; gap: 16px; color: var(--quiet); }
td > .pager { padding: 0 0 0 22px; border: 0; }
.tiles, .beside { display: grid; gap: 14px; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.beside { grid-template-columns: repeat(auto-fit, minmax(min(100%, 440px), 1fr)); }
.beside:empty { display: none; }
.tile { display: flex; flex-direction: column; justify-content: space-between; padding: 12px 16px; color: var(--quiet); }
.tile:hover { border-color: var(--link); text-decoration: none; }
.tile b { font-size: 24px; font-weight: 650; color: var(--tone, var(--text)); }

table { width: 100%; border-collapse: collapse; }
/* Without this, the browser scrolls to follow a row that changes places, and the table jumps. */
tr, li { overflow-anchor: none; }
th, td { padding: 6px 0 6px 16px; border-top: 1px solid var(--line); text-align: left; vertical-align: baseline; white-space: nowrap; }
th { font-size: 12px; font-weight: 550; }
th:last-child, td:last-child { width: 100%; min-width: 240px; padding-right: 16px; white-space: normal; }
td:not(:first-child, :last-child), th:not(:first-child, :last-child) { padding-right: 6px; }
tr.group { background: color-mix(in srgb, var(--page) 70%, transparent); }
tr.group td:first-child { font-weight: 600; }
tr.member td:first-child { position: relative; padding-left: 38px; }
tr.member td:first-child::before, tr.member:has(+ .member) td:first-child::after { content: ""; position: absolute;
  top: 0; left: 21px; border: 0 solid var(--quiet); border-left-width: 1px; opacity: 0.45; }
tr.member td:first-child::before { width: 10px; height: 17px; border-bottom-width: 1px; }
tr.member:has(+ .member) td:first-child::after { top: 17px; bottom: -1px; }
.badge { display: inline-block; padding: 0 8px; border-radius: 10px; font-size: 12px; font-weight: 550; line-height: 20px;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 11%, var(--card)); white-space: nowrap; }
.badge.simulated { background: none; outline: 1px dashed var(--tone); outline-offset: -1px; font-weight: 450; }
.progress { white-space: nowrap; }
progress { width: 110px; height: 7px; margin-right: 8px; vertical-align: 1px; appearance: none; border: 0;
  border-radius: 4px; overflow: hidden; background: var(--line); }
progress::-webkit-progress-bar { background: var(--line); }
progress::-webkit-progress-value { background: var(--tone); }
progress::-moz-progress-bar { background: var(--tone); }

ul { list-style: none; }
section > ul > li { padding: 7px 16px; border-top: 1px solid var(--line); }
li li { margin: 6px 0 0 4px; padding-left: 14px; border-left: 2px solid var(--line); }
dl { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: 4px 24px; padding: 10px 16px;
  border-top: 1px solid var(--line); }
dd { max-height: 12em; overflow-y: auto; }

/* Where a table does not fit, each row is a block: name and state, then the short cells, then the note. */
@media (max-width: 1000px) {
  table, tbody { display: block; }
  thead, td:empty { display: none; }
  tr { position: relative; display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 12px; padding: 9px 16px;
    border-top: 1px solid var(--line); }
  tr > td:nth-child(n) { min-width: 0; padding: 0; border: 0; white-space: normal; overflow-wrap: anywhere; }
  td:first-child { font-weight: 600; }
  td:last-child { flex: 1 0 100%; }
  tr:has(td:nth-child(5))::before { content: ""; order: 1; width: 100%; margin-top: -2px; }
  tr:has(td:nth-child(5)) td:nth-child(n + 3) { order: 2; }
  tr.group td:last-child { flex: none; width: auto; }
  tr.member { padding-left: 28px; }
  tr.member td:first-child { padding: 0; }
  tr.member td:first-child::before, tr.member:has(+ .member) td:first-child::after { content: none; }
  [data-label]::before { content: attr(data-label) " "; color: var(--quiet); }
  .badge { max-width: 100%; white-space: normal; overflow-wrap: anywhere; }
  td > a, .pager > a, .trail > a { display: inline-block; margin: -8px -4px; padding: 8px 4px; }
}
@media (max-width: 640px) {
  nav, main { padding-inline: 12px; }
  nav { gap: 6px 12px; padding-block: 8px; min-height: 0; }
  /* A phone zooms in on an input whose text is smaller than 16px. */
  #filter { order: 1; width: 100%; font-size: 16px; }
  #trouble { padding-inline: 12px; text-align: left; }
  main { gap: 10px; padding-top: 12px; }
  h1 { font-size: 20px; }
  .tiles { grid-template-columns: repeat(6, 1fr); gap: 8px; }
  .tile { grid-column: span 2; padding: 7px 10px; font-size: 12px; }
  .tile:nth-child(-n + 2) { grid-column: span 3; }
  .tile b { font-size: 20px; }
  li li { margin-left: 0; padding-left: 10px; }
  dl { gap: 4px 12px; }
}
`;
