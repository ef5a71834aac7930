import { buildProgram } from "./program/build.js";

export const program = buildProgram();
