// Makes CEL charge for its work as it goes. The library has no limit on cost, so its functions and loops are wrapped.
import {
  type CelEnv,
  type CelFunc,
  type CelList,
  CelScalar,
  type CelValue,
  celEnv,
  celFunc,
  celList,
  celMethod,
  isCelError,
  isCelList,
  isCelMap,
  parse,
} from "@bufbuild/cel";
import { charge, patternSize, stepsForText } from "./cost.js";

export type Expr = NonNullable<ReturnType<typeof parse>["expr"]>;

/** No expression can name this function, as no identifier starts with `@`. */
const PAY = "@pay";

/** Copying a reference to an item is much cheaper than evaluating an operator. */
const ITEMS_COPIED_PER_STEP = 8;

/**
 * Charges for reading a value. A list may hold one large value many times over, so each item is charged as it is
 * reached, and not after the walk.
 */
export function chargeValue(value: unknown): void {
  if (typeof value === "string" || value instanceof Uint8Array) charge(1 + stepsForText(value.length));
  else charge(1);
  if (isCelList(value)) for (const item of value) chargeValue(item);
  if (isCelMap(value)) for (const entry of value) entry.forEach(chargeValue);
}

/** Returns what a call costs beyond reading its operands, for the few functions that can do far more work than that. */
function extraSteps(name: string, [first, second, third]: readonly CelValue[]): number {
  if (name === "join" && isCelList(first) && typeof second === "string") {
    return stepsForText(first.size * second.length);
  }
  if (typeof first !== "string" || typeof second !== "string") return 0;
  if (name === "split") return Math.ceil(first.length / Math.max(1, second.length));
  if (name === "matches") return patternSize(second) * (4 + stepsForText(first.length));
  if (name === "replace" && typeof third === "string") {
    const matches = second === "" ? first.length + 1 : first.split(second).length - 1;
    return matches * (1 + stepsForText(third.length));
  }
  return 0;
}

/**
 * Copies two lists into one. The library would chain them, and reading the result of `map` would then take quadratic
 * time that nothing charges for.
 */
function concatenate(first: CelList, second: CelList): CelList {
  charge(Math.ceil((first.size + second.size) / ITEMS_COPIED_PER_STEP));
  return celList([...first, ...second]);
}

function metered(func: CelFunc): CelFunc {
  const { name, target, result } = func;
  function call(this: CelValue | undefined, ...args: CelValue[]): CelValue {
    const operands = this === undefined ? args : [this, ...args];
    const [first, second] = operands;
    if (name === "_+_" && isCelList(first) && isCelList(second)) return concatenate(first, second);

    // Counting a collection or looking up a key does not read the whole collection.
    const isLookup = (name === "size" && typeof first !== "string") || (name === "@in" && isCelMap(second));
    if (!isLookup) operands.forEach(chargeValue);
    charge(extraSteps(name, operands));
    const value = func.call(0, this, args);
    if (value === undefined || isCelError(value)) throw value;
    return value;
  }
  return target ? celMethod(name, target, func.arguments, result, call) : celFunc(name, func.arguments, result, call);
}

/** Returns an environment whose functions charge for their work. */
export function meteredEnvironment(plain: CelEnv): CelEnv {
  const pay = celFunc(PAY, [CelScalar.DYN, CelScalar.INT], CelScalar.DYN, (value, steps) => {
    // A loop first copies what it runs over, even if it then stops at the first item.
    const items = isCelList(value) || isCelMap(value) ? value.size : 0;
    charge(Number(steps) + Math.ceil(items / ITEMS_COPIED_PER_STEP));
    return value;
  });
  return celEnv({ funcs: [...[...plain.funcs].map(metered), pay] });
}

/** Yields every expression within a piece of a syntax tree, the innermost first. */
export function* expressionsIn(node: unknown): Generator<Expr> {
  if (typeof node !== "object" || node === null || node instanceof Uint8Array) return;
  for (const child of Object.values(node)) yield* expressionsIn(child);
  if ("exprKind" in node) yield node as Expr;
}

/** Wraps an expression in one that has the same value, and charges that many steps for it. */
function paying(expr: Expr | undefined, steps: number): Expr | undefined {
  const call = parse(`pay(value, ${steps})`).expr;
  if (expr === undefined || call?.exprKind.case !== "callExpr") return expr;
  call.exprKind.value.function = PAY;
  call.exprKind.value.args[0] = expr;
  return call;
}

/**
 * Makes each iteration of each loop pay for its body. The charge is in the loop's condition, as a loop ends at once
 * when that fails.
 */
export function meterLoops(root: Expr): void {
  for (const { exprKind } of [...expressionsIn(root)]) {
    if (exprKind.case !== "comprehensionExpr") continue;
    const loop = exprKind.value;
    const bodySteps = [...expressionsIn([loop.loopCondition, loop.loopStep])].length;
    loop.iterRange = paying(loop.iterRange, 1);
    loop.loopCondition = paying(loop.loopCondition, bodySteps);
  }
}
