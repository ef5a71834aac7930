import { readdir, readlink } from "node:fs/promises";
import { namesIn, readText } from "../../../../../libs/base/files.js";
import { tryRun } from "../../../../../libs/base/programs.js";

/** A port that takes connections from other hosts. `program` is empty where it cannot be told. */
export type Listener = Readonly<{ protocol: string; port: number; program: string }>;

const LISTENING = { tcp: "0A", udp: "07" };
/** As /proc writes 127.x.x.x, its mapped form and ::1 on a little-endian machine. */
const LOOPBACK = /^((0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000)$/;

async function programsBySocket(): Promise<Map<string, string>> {
  const programs = new Map<string, string>();
  // Processes come and go, and only root can see into all of them.
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
    const links = await Promise.all(descriptors.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => "")));
    const name = (await readText(`/proc/${pid}/comm`).catch(() => ""))?.trim() ?? "";
    for (const link of links) if (link.startsWith("socket:")) programs.set(link, name);
  }
  return programs;
}

/** Where sshd is started on demand, systemd listens in its place. */
async function sshSocketPorts(): Promise<number[]> {
  const show = tryRun(["systemctl", "show", "--property=Listen", "ssh.socket", "sshd.socket"]);
  const { stdout } = await show.catch(() => ({ stdout: "" }));
  return [...stdout.matchAll(/:(\d+) \(Stream\)/g)].map(([, port]) => Number(port));
}

export async function findListeners(): Promise<Listener[]> {
  const [programs, sshPorts] = await Promise.all([programsBySocket(), sshSocketPorts()]);
  const found = new Map<string, Listener>();
  for (const [protocol, listening] of Object.entries(LISTENING)) {
    const tables = await Promise.all([protocol, `${protocol}6`].map((name) => readText(`/proc/net/${name}`)));
    for (const line of tables.join("\n").split("\n")) {
      const columns = line.trim().split(/\s+/);
      const [address = "", hexPort = ""] = columns[1]?.split(":") ?? [];
      if (columns[3] !== listening || LOOPBACK.test(address)) continue;
      const port = Number.parseInt(hexPort, 16);
      const owner = programs.get(`socket:[${columns[9]}]`) ?? "";
      const isSshSocket = owner === "systemd" && protocol === "tcp" && sshPorts.includes(port);
      // Oakum's server has its role after its name.
      const program = isSshSocket ? "sshd" : owner.replace(/^oakum .*/, "oakum");
      found.set(`${protocol}/${port}`, { protocol, port, program });
    }
  }
  return [...found.values()].sort((a, b) => a.port - b.port);
}
