import assert from "node:assert/strict";
import { test } from "node:test";
import { decodeSource, formatProblem } from "./source.js";

const utf8 = (text) => Buffer.from(text);
const utf16 = (text) => Buffer.from(text, "utf16le");
const decode = (bytes) => decodeSource({ file: "m.yaml", bytes });

const readable: [name: string, bytes: Buffer, text: string][] = [
  ["UTF-8", utf8("a: é😀\n"), "a: é😀\n"],
  ["UTF-8 with a mark", utf8("\uFEFFa: é\n"), "a: é\n"],
  ["little-endian UTF-16 with a mark", utf16("\uFEFFa: é😀\n"), "a: é😀\n"],
  ["big-endian UTF-16 with a mark", utf16("\uFEFFa: é😀\n").swap16(), "a: é😀\n"],
  ["CRLF and CR as line feeds", utf8("a\r\nb\rc"), "a\nb\nc"],
  ["a mark in the middle as the character that it is", utf8("a\n\uFEFFb"), "a\n\uFEFFb"],
  ["a replacement character that the author wrote", utf8("a: \uFFFD"), "a: \uFFFD"],
  ["an empty file", utf8(""), ""],
];
for (const [name, bytes, text] of readable) {
  test(`reads ${name}`, () => assert.equal(decode(bytes), text));
}

const refused: [name: string, bytes: Buffer, position: string][] = [
  ["Latin-1", Buffer.from("a:\r\n  b: é", "latin1"), "2:6"],
  ["UTF-8 that is cut inside a character", utf8("a: é").subarray(0, -1), "1:4"],
  ["UTF-16 with no mark", utf16("a: b"), "1:2"],
  ["UTF-16 that is cut inside a character", utf16("\uFEFFa: b").subarray(0, -1), "1:4"],
  ["UTF-16 with half a surrogate pair", utf16("\uFEFFa: \uD83Db"), "1:4"],
  ["UTF-32", Buffer.from([0xff, 0xfe, 0, 0, 0x61, 0, 0, 0]), "1:1"],
];
for (const [name, bytes, position] of refused) {
  test(`refuses ${name}, and says where`, () => {
    const message = `m.yaml:${position}: document: this is not UTF-8 text; save the file as UTF-8`;
    assert.equal(formatProblem(decode(bytes)), message);
  });
}
