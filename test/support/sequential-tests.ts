import { test } from "node:test";

/**
 * Returns a replacement for `test`, for cases that are the steps of one story and build on each other.
 *
 * A step that is selected by name first runs the steps before it, as its set-up. After one step has failed, the rest
 * fail at once instead of timing out. `explainFailure` resolves to text that is printed with the first failure.
 */
export function sequentialTests(explainFailure = undefined) {
  const pendingSteps = [];
  let failedStep;

  async function runStep(step, context) {
    try {
      await step.body(context);
    } catch (error) {
      failedStep = step;
      if (explainFailure)
        console.error(await explainFailure().catch((cause) => `cannot explain the failure: ${cause}`));
      throw error;
    }
  }

  async function runSkippedStepsBefore(step, context) {
    const skippedSteps = pendingSteps.splice(0, pendingSteps.indexOf(step));
    for (const skipped of skippedSteps) {
      if (failedStep) return;
      await context.test(`set-up: ${skipped.name}`, (subtest) => runStep(skipped, subtest));
    }
  }

  return (name, body) => {
    const step = { name, body };
    pendingSteps.push(step);
    return test(name, async (context) => {
      await runSkippedStepsBefore(step, context);
      pendingSteps.shift();
      if (failedStep) throw new Error(`an earlier step failed: ${failedStep.name}`);
      await runStep(step, context);
    });
  };
}
