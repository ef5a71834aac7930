import { conditionTrue } from "../../../libs/api/conditions.js";

/** The verdict of every condition that a World takes to be true. */
export const SUPPOSED = conditionTrue("Supposed");
