// Fails if a link in a Markdown file leads to no file or no heading, or if another file mentions a page of the manual
// that does not exist. It checks the tree under the working directory, and never uses the network.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import GithubSlugger from "github-slugger";
import { marked } from "marked";

/** These folders hold what is installed, built or recorded, and not what the project wrote. */
const SKIPPED_FOLDERS = new Set([".git", "node_modules", "dist", "generated", "fixtures"]);
const HAS_URL_SCHEME = /^[a-z][a-z\d+.-]*:/i;
/** A path from the repository's root. After a slash or a word, `docs/` is part of some other path or of a URL. */
const PAGE_MENTION = /(?<![\w/])docs\/[\w./-]+\.md(?:#[\w-]+)?/g;

function filesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isFile()) return [path];
    return entry.isDirectory() && !SKIPPED_FOLDERS.has(entry.name) ? filesIn(path) : [];
  });
}

function plainText(token) {
  return token.tokens ? token.tokens.map(plainText).join("") : (token.text ?? "");
}

/** Returns the targets of a page's links and images, and the anchors that GitHub gives its headings. */
function parsePage(path) {
  const slugger = new GithubSlugger();
  const links = [];
  const anchors = new Set();
  void marked.walkTokens(marked.lexer(readFileSync(path, "utf8")), (token) => {
    if (token.type === "link" || token.type === "image") links.push(token.href);
    if (token.type === "heading") anchors.add(slugger.slug(plainText(token)));
  });
  return { links, anchors };
}

const files = filesIn(".");
const pages = new Map(files.filter((path) => path.endsWith(".md")).map((path) => [path, parsePage(path)]));

/** Returns what is wrong with a link to `path` and its optional `anchor`, or undefined if nothing is. */
function findProblem(path, anchor) {
  if (!existsSync(path)) return "there is no such file";
  if (anchor && pages.has(path) && !pages.get(path).anchors.has(anchor)) return "that page has no such heading";
  return undefined;
}

/** Returns the local links of a Markdown page, or the mentions of pages in any other file, as paths from the root. */
function referencesIn(file) {
  if (!pages.has(file)) {
    const mentions = readFileSync(file, "utf8").match(PAGE_MENTION) ?? [];
    return mentions.map((text) => {
      const [path, anchor] = text.split("#");
      return { text, path, anchor };
    });
  }

  const localLinks = pages.get(file).links.filter((link) => !HAS_URL_SCHEME.test(link));
  return localLinks.map((text) => {
    const [target, anchor] = decodeURI(text).split("#");
    const path = target === "" ? file : join(dirname(file), target);
    return { text, path, anchor };
  });
}

for (const file of files) {
  for (const { text, path, anchor } of referencesIn(file)) {
    const problem = findProblem(path, anchor);
    if (problem === undefined) continue;
    console.error(`${file}: ${text}: ${problem}`);
    process.exitCode = 1;
  }
}
