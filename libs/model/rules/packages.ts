// The checks on package repositories that profiles and projects share.

import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";

/** Whether the text can be one value in the configuration of apt and dnf, which both split at spaces and commas. */
export function isOneWord(text: string): boolean {
  return /^[\x21-\x7e]+$/.test(text) && !/[,#"'\\]/.test(text);
}

export function checkRepositoryUrl(url: string, field: Field): void {
  if (/^\w+:\/\/[^/]*@/.test(url)) {
    field.report("must hold no password, as anyone on the host can read it; put that in a file from a Secret");
  } else if (!isOneWord(url) || !/^(https?:\/\/[^/]|file:\/)/.test(url)) {
    field.report(url ? `${quote(url)} is not an http, https or file URL with no spaces` : "is required");
  }
}

export function checkSigningKey(key: string, field: Field): void {
  if (!key.trimStart().startsWith("-----BEGIN PGP PUBLIC KEY BLOCK-----") || key.includes("PRIVATE KEY")) {
    field.report("is not an armoured public key; give the output of gpg --armor --export");
  }
}
