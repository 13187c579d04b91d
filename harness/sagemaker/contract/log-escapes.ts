// A job's control characters reach CloudWatch as `#` and three octal digits.

/** Bell, backspace, tab, line feed, form feed, carriage return and escape: those that programs really print. */
const PRINTED_CONTROLS = ["007", "010", "011", "012", "014", "015", "033"];
const NUMBER_AFTER_A_WORD = /([A-Za-z]{0,20} ?)#(\d{3})/g;

export function escapeControls(text: string): string {
  return text.replace(/[^ -~\u0080-\uffff]/g, (control) => `#${control.charCodeAt(0).toString(8).padStart(3, "0")}`);
}

/**
 * Turns one job's log events back into the lines that it printed. A `#` is not escaped itself, so `Epoch #011` could be
 * either. It is a number once `Epoch #` has been seen with one that is no control character's.
 */
export class LogDecoder {
  readonly #wordsThatNumber = new Set<string>();

  /** A progress bar is one event, and each of its frames is a line. */
  linesOf(message: string): string[] {
    if (!message.includes("#")) return [message];
    const text = message.replace(NUMBER_AFTER_A_WORD, (whole, word: string, digits: string) => {
      const isControl = PRINTED_CONTROLS.includes(digits);
      if (!isControl && word.trim()) this.#wordsThatNumber.add(word);
      if (!isControl || this.#wordsThatNumber.has(word)) return whole;
      return word + String.fromCharCode(Number.parseInt(digits, 8));
    });
    return text.split(/[\r\n]/).filter(Boolean);
  }
}
