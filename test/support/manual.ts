// Reads the Markdown pages of the manual.
import { readdirSync, readFileSync } from "node:fs";
import { marked } from "marked";
import { packageFile } from "../../libs/base/package-files.js";

/** The paths of the Markdown pages in a folder and below it, relative to the repository's root. */
export function pagesIn(folder) {
  return readdirSync(packageFile(folder), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `${folder}/${name}`)
    .sort();
}

export function readPage(path) {
  return readFileSync(packageFile(path), "utf8");
}

/** The code blocks of a page, in order. `options` are the words that follow the language on the opening fence. */
export function codeBlocksOf(markdown) {
  const blocks = [];
  void marked.walkTokens(marked.lexer(markdown), (token) => {
    if (token.type !== "code") return;
    const [language, ...options] = (token.lang ?? "").split(" ");
    blocks.push({ language, options, text: token.text });
  });
  return blocks;
}
