import { readdir, readFile, readlink } from "node:fs/promises";
import type { Socket } from "node:net";
import { endianness } from "node:os";

/** The kernel's table can skip a row if it changes while it is being read. */
const LOOKUPS = 3;

const hex = (value: number, digits: number): string => value.toString(16).toUpperCase().padStart(digits, "0");

/** An IPv4 address and port as /proc/net/tcp spells them, and as tcp6 does for a socket that maps IPv4. */
function spellings(address = "", port = 0): { tcp: string; tcp6: string } {
  const word = (bytes: number[]) => (endianness() === "LE" ? bytes.toReversed() : bytes).map((byte) => hex(byte, 2));
  const tcp = `${word(address.split(".").map(Number)).join("")}:${hex(port, 4)}`;
  return { tcp, tcp6: `${"0".repeat(16)}${word([0, 0, 255, 255]).join("")}${tcp}` };
}

async function inodeOfPeer(socket: Socket): Promise<string | undefined> {
  const theirs = spellings(socket.remoteAddress, socket.remotePort);
  const ours = spellings(socket.localAddress, socket.localPort);
  for (const table of ["tcp", "tcp6"] as const) {
    const rows = (await readFile(`/proc/net/${table}`, "latin1").catch(() => "")).split("\n");
    const inodes = rows
      .filter((row) => row.includes(` ${theirs[table]} ${ours[table]} `))
      .map((row) => row.trim().split(/\s+/)[9]);
    // A connection that is closed but remembered has the inode 0.
    const inode = inodes.find((candidate) => candidate !== "0");
    if (inode) return inode;
  }
  return undefined;
}

async function holds(pid: number, inode: string): Promise<boolean> {
  // The process may end, or close a file, at any moment.
  const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const targets = await Promise.all(descriptors.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => "")));
  return targets.includes(`socket:[${inode}]`);
}

/** Whether one of these processes holds the other end of a loopback connection. Linux only. */
export async function isHeldBy(socket: Socket, processes: () => number[]): Promise<boolean> {
  for (let lookup = 0; lookup < LOOKUPS && !socket.destroyed; lookup++) {
    const inode = await inodeOfPeer(socket);
    if (!inode) continue;
    for (const pid of processes()) if (await holds(pid, inode)) return true;
  }
  return false;
}
