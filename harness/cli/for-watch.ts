// What a watched job starts before a restart's first update: for-watch.js START. It answers with one line of JSON.
import { reportOnStarts } from "../api/watch.ts";
import { restartText } from "../report/watch/watch-formats.ts";

const { records, stop, allow, ignore, baseline } = JSON.parse(process.env.SPOTCHECK_WATCH ?? "");
const report = reportOnStarts(records, [Number(process.argv[2])], { allow, ignore, baseline: baseline ?? undefined });
const stops = stop && report.findings.some((finding) => finding.stops);
console.log(JSON.stringify({ text: restartText(report, stops), stops }));
