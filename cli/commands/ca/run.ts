import { withServer } from "../../client/connect.js";
import { renewOwnCredentials } from "../../client/own-identity.js";
import { print, warn } from "../../output/terminal.js";
import type { RetireCaOptions } from "./command.js";

export async function rotateCa(): Promise<void> {
  const { authority } = await withServer("ca rotate", async ({ system }) => {
    const rotation = await system.startCaRotation();
    await renewOwnCredentials(system);
    return rotation;
  });
  print(
    `The CA "${authority}" now signs, and your own files are renewed. Agents follow by themselves.`,
    "Have every other user run `oakum identity renew`. Then run `oakum ca retire`.",
  );
}

export async function retireCa({ force }: RetireCaOptions): Promise<void> {
  const { lockedOut } = await withServer("ca retire", ({ system }) => system.finishCaRotation({ force }));
  warn(lockedOut.map((caller) => `${caller} is locked out`));
  print(
    "The old CA is retired. Take a new backup: agents no longer trust the CA in those from before the rotation.",
    "A client trusts the old one until its next `oakum identity renew`.",
  );
}
