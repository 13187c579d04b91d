// SageMaker's training toolkit shares a job's log with the program, and its settings look like metrics.

const OWN_LOG_LINE = /\d{4}-\d\d-\d\d [\d:,]+ sagemaker[\w.-]* +[A-Z]+ /;

/** The banner's parts, in order: the line that opens each, and the form of the lines in it. */
const BANNER = [
  { opens: /Invoking user script$/, holds: /^$/ },
  { opens: /^Training Env:$/, holds: /^([{}]$| +["[\]{}\d-]| +(true|false|null),?$)/ },
  { opens: /^Environment variables:$/, holds: /^[A-Z_][^\s=]*=/ },
  { opens: /^Invoking script with the following command:$/, holds: /./ },
];

/** Follows one host's output, to tell the toolkit's text from the program's. */
export class ToolkitLines {
  #part = -1;

  /** The program's other stream may be interleaved with the banner, so a line must also have its form. */
  isBanner(line: string): boolean {
    if (opensBanner(line)) this.#part = 0;
    else if (this.#part < 0) return false;
    else if (BANNER[this.#part + 1]?.opens.test(line)) this.#part++;
    else if (!BANNER[this.#part]?.holds.test(line)) return false;
    else if (this.#part === BANNER.length - 1) this.#part = -1;
    return true;
  }

  /** What the program printed of this line. The toolkit's may follow a line that the program did not end. */
  programsPartOf(line: string): string {
    if (this.isBanner(line)) return "";
    const start = line.includes(" sagemaker") ? line.search(OWN_LOG_LINE) : -1;
    return start < 0 ? line : line.slice(0, start);
  }
}

export const opensBanner = (line: string): boolean => Boolean(BANNER[0]?.opens.test(line));

export const isClosingLine = (line: string): boolean => /Reporting training (SUCCESS|FAILURE)$/.test(line);
