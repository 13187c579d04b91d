// `npm run soak -- NAME [ARGUMENT...]`. Each is described in docs/soaks.md.
const SOAKS = [
  "flakes",
  "twins",
  "state",
  "inference",
  "signals",
  "kills",
  "jobs",
  "outages",
  "programs",
  "places",
  "scale",
  "limits",
  "slurm",
  "mounts",
  "watch",
];

const [name = ""] = process.argv.slice(2);
if (!SOAKS.includes(name)) throw new Error(`Name a soak: ${SOAKS.join(", ")}.`);
process.env.AWS_EC2_METADATA_DISABLED = "true";
await (await import(`./${name}.ts`)).default(process.argv.slice(3));
