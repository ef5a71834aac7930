import type { Step } from "./step.js";

export const issueKubeconfig: Step = () => Promise.reject(new Error("this agent issues no kubeconfigs"));
