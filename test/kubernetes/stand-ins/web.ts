// What runs in a pod. It answers with the pod's name, or at /fetch?url=URL with what it gets from there.
import { createServer, get } from "node:http";

function answer(request, response) {
  const url = new URL(request.url, "http://pod").searchParams.get("url");
  if (!url) return response.end(process.env.HOSTNAME);
  const outbound = get(url, { agent: false, timeout: 3_000 }, (fetched) => fetched.pipe(response));
  outbound.on("timeout", () => outbound.destroy(new Error("timed out")));
  outbound.on("error", ({ message }) => (response.headersSent ? response : response.writeHead(502)).end(message));
}

for (const port of process.argv.slice(2)) createServer(answer).listen(Number(port));
setInterval(() => {}, 2 ** 30);
// Time for the Services' rules to forget this pod, which a real workload takes in a preStop hook.
process.on("SIGTERM", () => setTimeout(process.exit, 3_000));
