/** The mode of a new file for which a profile gives none. */
export const NEW_FILE_MODE = "0644";
