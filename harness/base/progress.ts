export type Progress = (message: string) => void;

export const printProgress: Progress = (message) => void process.stderr.write(`spotcheck: ${message}\n`);
