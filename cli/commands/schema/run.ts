import { manifestSchema } from "../../../libs/model/manifest/json-schema.js";
import { printData } from "../../output/formats.js";

export function run(): void {
  printData(manifestSchema(), "json");
}
