export const NEW_FILE_MODE = "0644";
