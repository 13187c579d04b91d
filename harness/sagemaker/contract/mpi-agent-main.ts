// Stands in for `ssh HOST COMMAND...` when mpirun starts its daemons: see mpi.ts.
import { SocketFolder } from "../../hosts/sockets.ts";
import { send, socketOf } from "./mpi.ts";

const [cluster = "", host = "", ...command] = process.argv.slice(2);
await send(socketOf(new SocketFolder(cluster), host), command.join(" "));
