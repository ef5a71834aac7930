import { readdir, readlink } from "node:fs/promises";
import { namesIn, readText } from "../../../../../libs/base/files.js";
import { tryRun } from "../../../../../libs/base/programs.js";

/** A port that takes connections from other hosts. `program` is empty if it is not known. */
export type ListeningPort = Readonly<{ protocol: string; port: number; program: string }>;

/** The state that /proc/net shows for a socket that listens. */
const LISTENING_STATES = { tcp: "0A", udp: "07" };
/** Matches 127.x.x.x, its mapped form and ::1, as /proc writes them on a little-endian machine. */
const LOOPBACK = /^((0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000)$/;

async function programsBySocket(): Promise<Map<string, string>> {
  const programs = new Map<string, string>();
  // Processes come and go, and only root can see into all of them.
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
    const links = await Promise.all(descriptors.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => "")));
    const name = (await readText(`/proc/${pid}/comm`).catch(() => ""))?.trim() ?? "";
    for (const socket of links.filter((link) => link.startsWith("socket:"))) programs.set(socket, name);
  }
  return programs;
}

/** Where sshd is started on demand, systemd listens in its place. */
async function sshSocketPorts(): Promise<number[]> {
  const show = tryRun(["systemctl", "show", "--property=Listen", "ssh.socket", "sshd.socket"]);
  const { stdout } = await show.catch(() => ({ stdout: "" }));
  return [...stdout.matchAll(/:(\d+) \(Stream\)/g)].map(([, port]) => Number(port));
}

/** Parses a table of /proc/net, and returns the sockets in that state that are not bound to loopback. */
function parseSockets(table: string, state: string): { port: number; inode: string }[] {
  return table.split("\n").flatMap((line) => {
    const columns = line.trim().split(/\s+/);
    const [address = "", hexPort = ""] = columns[1]?.split(":") ?? [];
    if (columns[3] !== state || LOOPBACK.test(address)) return [];
    return { port: Number.parseInt(hexPort, 16), inode: columns[9] ?? "" };
  });
}

export async function findListeners(): Promise<ListeningPort[]> {
  const [programs, sshPorts] = await Promise.all([programsBySocket(), sshSocketPorts()]);
  const found = new Map<string, ListeningPort>();
  for (const [protocol, state] of Object.entries(LISTENING_STATES)) {
    const tables = await Promise.all([readText(`/proc/net/${protocol}`), readText(`/proc/net/${protocol}6`)]);
    for (const { port, inode } of parseSockets(tables.join("\n"), state)) {
      const owner = programs.get(`socket:[${inode}]`) ?? "";
      const isSshSocket = owner === "systemd" && protocol === "tcp" && sshPorts.includes(port);
      // The process name of oakum's server has its role appended.
      const program = isSshSocket ? "sshd" : owner.replace(/^oakum .*/, "oakum");
      found.set(`${protocol}/${port}`, { protocol, port, program });
    }
  }
  return [...found.values()].sort((a, b) => a.port - b.port);
}
