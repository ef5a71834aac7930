// The tests on the stack that main.ts names. Its own name keeps it out of `npm test`.
import { before } from "node:test";
import { EngineStack } from "./engine-stack.js";
import { testStack } from "./suite.js";

const stack = new EngineStack(JSON.parse(process.env.OAKUM_TEST_STACK));
before(() => stack.up());
testStack(stack);
