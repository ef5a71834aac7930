/** The start of the error of a change that was tried and taken back. A retry would only cause another outage. */
export const UNDONE = "it was undone, as ";
