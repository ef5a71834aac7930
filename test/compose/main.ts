// `npm run test:compose`: the stack's tests on a container engine, or on plain processes where none answers.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { packageFile } from "../../libs/base/package-files.js";
import { findEngine } from "./compose-command.js";
import { freePorts } from "./compose-file.js";
import { EngineStack } from "./engine-stack.js";

async function runTests(file, env = {}) {
  const args = ["--enable-source-maps", "--test", "--test-reporter=spec", packageFile(`dist/test/compose/${file}`)];
  const runner = spawn(process.execPath, args, { stdio: "inherit", env: { ...process.env, ...env } });
  // An interruption ends the tests, but not the clean-up after them.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => runner.kill(signal));
  return (await once(runner, "exit"))[0] === 0;
}

async function runTestsOnEngine(compose) {
  const defaults = { compose, project: `oakum-test-${randomBytes(4).toString("hex")}`, ports: await freePorts() };
  // For an engine on another machine, the caller chooses the project's name and the ports that it forwards.
  const settings = { ...defaults, ...JSON.parse(process.env.OAKUM_TEST_STACK ?? "{}") };
  const stack = new EngineStack(settings);
  console.error(`Building and starting the Compose project ${settings.project}`);
  try {
    const passed = await runTests("engine.js", { OAKUM_TEST_STACK: JSON.stringify(settings) });
    if (!passed) console.error(await stack.logs());
    return passed;
  } finally {
    await stack.remove();
  }
}

const { argv, obstacle } = await findEngine();
if (obstacle)
  console.error(`No container engine answers (${obstacle}).\nThe same tests run on plain processes instead.`);
const passed = obstacle ? await runTests("processes.test.js") : await runTestsOnEngine(argv);
process.exitCode = passed ? 0 : 1;
