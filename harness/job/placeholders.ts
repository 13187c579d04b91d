/** In a command, this becomes the absolute path of an empty folder. */
export const FOLDER_PLACEHOLDER = "{checkpoint_dir}";
