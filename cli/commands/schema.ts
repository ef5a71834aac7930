import { manifestSchema } from "../../libs/model/manifest/json-schema.js";
import { printData } from "../output/formats.js";

export function schema(): void {
  printData(manifestSchema(), "json");
}
