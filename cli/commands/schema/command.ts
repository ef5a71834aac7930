import { Command } from "@commander-js/extra-typings";
import { addExamples } from "../../program/examples.js";

export const schemaCommand = new Command("schema").description("print a JSON Schema of the manifests, for editors");

addExamples(schemaCommand, { "Save the schema for yaml-language-server": "oakum schema > oakum.schema.json" });
