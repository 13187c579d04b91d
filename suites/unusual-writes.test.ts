import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "spotcheck/vitest";
import { programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/systems/test.ts";

const COMMAND = ["python", "train.py", "{checkpoint_dir}", "sound"];

const OVERWRITE_BY_SUBMIT = `
import ctypes
libc, context = ctypes.CDLL(None), ctypes.c_ulong()
SETUP, SUBMIT, GET_EVENTS = (206, 209, 208) if os.uname().machine == "x86_64" else (0, 2, 4)
assert libc.syscall(SETUP, 1, ctypes.byref(context)) == 0

def overwrite(descriptor, data, offset):
    buffer = ctypes.create_string_buffer(data)
    fields = 0, 0, 0, 1, 0, descriptor, ctypes.addressof(buffer), len(data), offset, 0, 0, 0
    request = ctypes.create_string_buffer(struct.pack("QIIHhIQQqQII", *fields))
    assert libc.syscall(SUBMIT, context, 1, ctypes.byref(ctypes.c_void_p(ctypes.addressof(request)))) == 1
    assert libc.syscall(GET_EVENTS, context, 1, 1, ctypes.create_string_buffer(32), None) == 1`;

test("a save that is torn between two calls of io_submit is found", async ({ verify, folder }) => {
  // The file keeps its length, so no other call changes it.
  const save = `text = json.dumps(s).encode().ljust(200)
if not read(): publish(s)
else:
    descriptor = os.open(folder / "state", os.O_WRONLY)
    overwrite(descriptor, text[:40], 0)
    overwrite(descriptor, text[40:], 40)`;
  const cwd = await folder({ "train.py": programOf({ before: OVERWRITE_BY_SUBMIT, save }) });
  const { findings } = await verify({ cwd, command: COMMAND });
  expect(findings).toContainEqual(expect.objectContaining({ circumstance: "a kill during a save" }));
});

test("the state before a call of FICLONE is a crash point", async ({ verify, folder }) => {
  // Few file systems can clone, so the call is made to fail. No other call lies between the two writes to the map.
  const save = `publish(s)
with open(folder / "state", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
    view[:1] = b"?"
    with contextlib.suppress(OSError): fcntl.ioctl(file, FICLONE := 0x40049409, -1)
    view[:1] = b"{"`;
  const cwd = await folder({ "train.py": programOf({ before: "import contextlib, fcntl, mmap", save }) });
  const { findings } = await verify({ cwd, command: COMMAND });
  expect(findings).toMatchObject([{ id: "restart-failed after a kill during a save" }]);
});

// Yama's limits end in the same refusal, and only the machine's owner can set those.
const HIDING = "import ctypes; ctypes.CDLL(None).prctl(PR_SET_DUMPABLE := 4, 0, 0, 0, 0)";

test("a process that hides its memory is still followed, after a resume too", async ({ spotcheck, folder }) => {
  // With its start in the save, a resumed run leaves states of its own.
  const cwd = await folder({ "train.py": programOf({ before: HIDING, save: 'publish({**s, "start": start})' }) });
  const { all } = await spotcheck(["verify", "--json=r.json", "--", ...COMMAND], { cwd, system: "as another user" });
  expect(JSON.parse(await readFile(join(cwd, "r.json"), "utf8")), all).toMatchObject({
    verdict: "pass",
    points: expect.arrayContaining([expect.objectContaining({ circumstance: "a second kill" })]),
  });
});

test("one whose memory cannot be read even so is reported as not covered", async ({ spotcheck, folder }) => {
  const cwd = await folder({ "train.py": programOf({ before: HIDING }) });
  // As in a container that may mount, but lacks CAP_SYS_PTRACE.
  const root = process.getuid?.() === 0 ? [] : ["unshare", "--map-root-user"];
  const through = [...root, "setpriv", "--bounding-set=-sys_ptrace"];
  const { all, exitCode } = await spotcheck(["verify", "--", ...COMMAND], { cwd, through });
  expect(all).toContain("Not covered: the writes of a process that made its memory unreadable");
  expect(exitCode).toBe(3);
});
