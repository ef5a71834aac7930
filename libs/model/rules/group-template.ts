import type { InfrastructureSpec, MachineSpec } from "../../api/index.js";
import type { Blueprint, WantedGroup } from "../cluster/blueprint.js";
import { Field, type Findings } from "../manifest/field.js";
import { admitSection } from "./groups.js";

/**
 * Returns the spec that a group's machines are made from, patched and with its defaults. It throws if a patch fails, or
 * leaves the group invalid.
 */
export function renderTemplate(
  blueprint: Blueprint,
  group: WantedGroup,
  version: string,
  replicas: number,
  infrastructure: InfrastructureSpec,
): MachineSpec {
  const section = blueprint.sectionOf(group, version, replicas);
  const findings: Findings = { problems: [], mentions: [] };
  admitSection(section, group.list, new Field(findings, 0));
  const [problem] = findings.problems;
  if (problem) throw new Error(`${group.name}, ${problem.path}: ${problem.message}`);
  return blueprint.templateOf(group, section, infrastructure);
}
