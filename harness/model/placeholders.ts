import { quote } from "shlex";

/** In a command, this becomes the absolute path of an empty folder. */
export const FOLDER_PLACEHOLDER = "{checkpoint_dir}";

/** A command's word for people to read: quoted as for a shell, but with its placeholders and variables left bare. */
export const shownWord = (word: string): string => (/^[\w{}$=,:@%+/.*-]+$/.test(word) ? word : quote(word));
