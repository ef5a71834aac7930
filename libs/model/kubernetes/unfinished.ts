/**
 * An operation's error starts with this when nothing has gone wrong, and the step only waits for the cluster. The
 * step ends so that it can say what it waits for, and it is asked for again as after any other error.
 */
export const UNFINISHED = "is not finished: ";

/** The text between a pod's name and the cause, in a drain's error about an eviction that was refused. */
export const EVICTION_REFUSED = " cannot be evicted: ";
