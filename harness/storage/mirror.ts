import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { scratchFolder } from "../hosts/reaper.ts";
import { eachFile } from "./folders.ts";
import { listAll, type Storage } from "./storage.ts";

/** Makes one store hold exactly what another does. It goes through this disk, since no server-side copy crosses partitions. */
export async function mirror(from: Storage, to: Storage): Promise<void> {
  const objects = await listAll(from);
  const scratch = scratchFolder("mirror");
  await eachFile(objects, async (object) => {
    const file = join(scratch, randomUUID());
    await from.download(object, file);
    await to.upload(file, object.key);
    await rm(file);
  }).finally(() => rm(scratch, { recursive: true }));
  const wanted = new Set(objects.map(({ key }) => key));
  await to.delete((await listAll(to)).map(({ key }) => key).filter((key) => !wanted.has(key)));
}
