import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { MachineFaults } from "./machine-faults.ts";
import { S3Gateway } from "./s3-gateway.ts";
import { StorageFaults } from "./storage-faults.ts";

async function listen(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("a write is not sent on the connection that the S3 server drops after a refused conditional one", async () => {
  const spent = new Set<Socket>();
  const endpoint = await listen(({ socket }, response) => {
    if (spent.has(socket)) return void socket.destroy();
    spent.add(socket);
    response.writeHead(412).end();
  });
  const credentials = { accessKeyId: "id", secretAccessKey: "key" };
  const gateway = new S3Gateway(
    { endpoint, credentials, ours: true },
    credentials,
    new StorageFaults(),
    "us-east-1",
    new MachineFaults(endpoint),
  );
  onTestFinished(() => gateway.close());
  const front = await listen((request, response) => gateway.serve(request, response));
  const put = async () => (await fetch(`${front}/bucket/lock`, { method: "PUT", body: "mine" })).status;
  expect([await put(), await put()]).toEqual([412, 412]);
});
