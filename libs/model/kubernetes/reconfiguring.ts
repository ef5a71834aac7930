/** Starts the error of a change that was tried and taken back. Trying it again would only cost another outage. */
export const UNDONE = "it was undone, as ";
