// Runs the suite on the Compose project that main.ts passes in. The file's name keeps the test runner from finding it.
import { before } from "node:test";
import { EngineStack } from "./engine-stack.js";
import { testStack } from "./suite.js";

const stack = new EngineStack(JSON.parse(process.env.OAKUM_TEST_STACK));
before(() => stack.up());
testStack(stack);
