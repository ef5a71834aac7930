// Checks oakum against cases that are kept outside the repository:
//
//   npm run cases -- FILE     a JSON file of decisions, each with what is given and what is expected
//   npm run cases -- FOLDER   one folder of Cluster API files for each set that must import and become Ready
import { statSync } from "node:fs";
import { checkClusterApiSets } from "./cluster-api.js";
import { checkDecisions } from "./decisions.js";

const [path, ...extraArguments] = process.argv.slice(2);
if (path === undefined || extraArguments.length > 0) {
  console.error("usage: npm run cases -- FILE|FOLDER");
  process.exit(2);
}
const allPassed = statSync(path).isDirectory() ? await checkClusterApiSets(path) : checkDecisions(path);
process.exitCode = allPassed ? 0 : 1;
