import { quote } from "shlex";

/** In a command, this becomes the absolute path of an empty folder. */
export const FOLDER_PLACEHOLDER = "{checkpoint_dir}";

/** And this becomes an empty `s3://` prefix. */
export const URI_PLACEHOLDER = "{checkpoint_uri}";

/** And this becomes the number of ranks. */
export const RANKS_PLACEHOLDER = "{ranks}";

/** A command's word for people to read: quoted as for a shell, but with its placeholders and variables left bare. */
export const shownWord = (word: string): string => (/^[\w{}$=,:@%+/.*-]+$/.test(word) ? word : quote(word));
