// For each further building block of a profile: random declarations of it, a check through the host's own tools, and a
// way to make it drift. `spec` is what a case adds to a profile, and `before`, `check` and `drift` are scripts.
import fc from "fast-check";

const ROOT = "/srv/b";

const text = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("{{ 1 }}", `"'`, "a\nb", "$(id) %n"));
const word = fc.constantFrom("one", "two");
const owner = fc.constantFrom("root", "www-data");

/** Returns a script that fails unless a command prints just this text. */
function prints(command, expected) {
  return `cmp <(${command}) <(base64 -d <<<'${Buffer.from(expected).toString("base64")}')`;
}

const isGone = (path) => `test ! -e ${path} -a ! -L ${path}`;
const fileAt = (name, file) => ({ files: { [`${ROOT}/${name}`]: file } });

/** Prepares the host for all cases. Resolves to the URL and the digest of each thing that can be downloaded. */
export async function prepareBlocks(host) {
  await host.sh(`mkdir -p ${ROOT} /srv/downloads; cd ${ROOT}; echo theirs | tee lines blocks > attributes; cd /srv/downloads
    for name in one two; do mkdir -p $name.d/sub; echo $name | tee $name > $name.d/sub/$name; tar -czf $name.tgz $name.d; done`);
  await host.put(
    "/usr/lib/systemd/system/vendor.service",
    "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
  );
  const site = await host.serve("/srv/downloads", 8099);
  const published = {};
  for (const name of ["one", "two", "one.tgz", "two.tgz"]) {
    published[name] = { url: `${site}/${name}`, sha256: await host.sh(`sha256sum /srv/downloads/${name} | cut -c-64`) };
  }
  return published;
}

const directory = fc.oneof(
  fc
    .tuple(fc.constantFrom("0755", "0700", "2775"), owner, fc.constantFrom("rm -r", "chmod 0711", "chown daemon"))
    .map(([mode, user, drift]) => ({
      spec: { directories: { [`${ROOT}/dir/sub`]: { mode, owner: user } } },
      check: prints(`stat --printf='%F %04a %U' ${ROOT}/dir/sub`, `directory ${mode} ${user}`),
      drift: `${drift} ${ROOT}/dir/sub`,
    })),
  fc.constant({
    spec: { directories: { [`${ROOT}/dir`]: { state: "absent", deleteContents: true } } },
    check: isGone(`${ROOT}/dir`),
    drift: `mkdir -p ${ROOT}/dir/back`,
  }),
);

const link = fc.oneof(
  fc.tuple(fc.constantFrom("/etc", "../b"), fc.constantFrom("rm", "ln -sfn /usr")).map(([target, drift]) => ({
    spec: { links: { [`${ROOT}/link`]: { target } } },
    check: prints(`readlink ${ROOT}/link`, `${target}\n`),
    drift: `${drift} ${ROOT}/link`,
  })),
  fc.constant({
    spec: { links: { [`${ROOT}/link`]: { state: "absent" } } },
    check: isGone(`${ROOT}/link`),
    drift: `ln -s /etc ${ROOT}/link`,
  }),
);

const attributes = fc.tuple(fc.constantFrom("0600", "4755"), owner).map(([mode, user]) => ({
  spec: fileAt("attributes", { mode, owner: user }),
  check: prints(`stat --printf='%04a %U ' ${ROOT}/attributes; cat ${ROOT}/attributes`, `${mode} ${user} theirs\n`),
  drift: `chown daemon ${ROOT}/attributes`,
}));

const block = text.map((content) => ({
  spec: fileAt("blocks", { blocks: { mine: `<${content}>` } }),
  check: prints(`cat ${ROOT}/blocks`, `theirs\n# BEGIN oakum mine\n<${content}>\n# END oakum mine\n`),
  drift: `sed -i 's/^</drift/' ${ROOT}/blocks`,
}));

const line = fc.oneof(
  word.map((value) => ({
    spec: fileAt("lines", { lines: { key: { content: `key=${value}`, match: "^#?key=" } } }),
    check: prints(`cat ${ROOT}/lines`, `theirs\nkey=${value}\n`),
    drift: `sed -i 's/^key=/#key=/' ${ROOT}/lines`,
  })),
  fc.constant({
    spec: fileAt("lines", { lines: { key: { state: "absent", match: "^#?key=" } } }),
    check: prints(`cat ${ROOT}/lines`, "theirs\n"),
    drift: `echo key=back >> ${ROOT}/lines`,
  }),
);

const binary = fc.uint8Array().map((bytes) => ({
  spec: fileAt("binary", { base64: Buffer.from(bytes).toString("base64") }),
  check: prints(`cat ${ROOT}/binary`, bytes),
  drift: `echo >> ${ROOT}/binary`,
}));

const template = text.map((value) => ({
  spec: { values: { text: value }, ...fileAt("template", { template: "{{ host.facts.osId }} {{ values.text }}" }) },
  check: prints(`cat ${ROOT}/template`, `debian ${value}`),
  drift: `echo >> ${ROOT}/template`,
}));

const condition = fc.boolean().map((isOn) => ({
  spec: {
    values: { isOn },
    files: {
      [`${ROOT}/on`]: { when: "values.isOn", content: "" },
      [`${ROOT}/off`]: { when: "!values.isOn", content: "" },
    },
  },
  check: `test -e ${ROOT}/${isOn ? "on" : "off"} -a ! -e ${ROOT}/${isOn ? "off" : "on"}`,
  before: `rm -f ${ROOT}/on ${ROOT}/off`,
  drift: `rm -f ${ROOT}/on ${ROOT}/off`,
}));

const download = word.map((name) => ({
  specWith: (published) => ({ downloads: { [`${ROOT}/download`]: { ...published[name], mode: "0755" } } }),
  check: prints(`stat -c %a ${ROOT}/download; cat ${ROOT}/download`, `755\n${name}\n`),
  drift: name === "one" ? `echo eno > ${ROOT}/download` : `chmod 600 ${ROOT}/download`,
}));

const archive = fc.tuple(word, fc.constantFrom("rm -r sub", "sed -i s/^/x/ sub/*")).map(([name, drift]) => ({
  specWith: (published) => ({
    downloads: { [`${ROOT}/archive`]: { ...published[`${name}.tgz`], unpack: true, stripComponents: 1 } },
  }),
  check: prints(`cd ${ROOT}/archive; grep -r ''`, `sub/${name}:${name}\n`),
  drift: `cd ${ROOT}/archive; ${drift}`,
}));

/** Each command writes its text to a file, and has one kind of guard. */
function command(name, guardOf) {
  const path = `${ROOT}/${name}`;
  return text.map((value) => {
    const { guard, spec = {}, drift = `rm ${path}` } = guardOf(path);
    const run = ["sh", "-c", `printf %s "$TEXT" > ${path}`];
    const commands = { [name]: { run, environment: { TEXT: `{{ values.${name} }}` }, ...guard } };
    return {
      spec: { ...spec, values: { [name]: value }, commands },
      before: name === "creates" ? `rm -f ${path}` : "",
      check: `test -e ${path}; ${prints(`cat ${path}`, value)}`,
      drift,
    };
  });
}

const timer = fc
  .tuple(
    fc.constantFrom("03:30:00", "04:00:00"),
    fc.constantFrom("systemctl stop", "systemctl disable", "rm /etc/systemd/system/oakum-timer-t.service #"),
  )
  .map(([time, drift]) => ({
    spec: { timers: { t: { schedule: time, run: ["true"] } } },
    check: `systemctl is-active oakum-timer-t.timer; systemctl is-enabled oakum-timer-t.timer
    systemctl show -p TimersCalendar oakum-timer-t.timer | grep ${time}; test -f /etc/systemd/system/oakum-timer-t.service`,
    drift: `${drift} oakum-timer-t.timer`,
  }));

const mount = fc
  .tuple(fc.constantFrom("1024k", "2048k"), fc.constantFrom("umount", "mount -o remount,exec"))
  .map(([size, drift]) => ({
    spec: { mounts: { [`${ROOT}/mount`]: { source: "tmpfs", type: "tmpfs", options: [`size=${size}`, "noexec"] } } },
    check: `findmnt -no OPTIONS ${ROOT}/mount | grep noexec | grep size=${size}`,
    drift: `${drift} ${ROOT}/mount`,
  }));

const group = fc.oneof(
  fc.constant({
    spec: { groups: { crew: { gid: 4000 } } },
    check: prints("getent group crew", "crew:x:4000:\n"),
    drift: "groupdel crew",
  }),
  fc.constant({
    spec: { groups: { crew: { state: "absent" } } },
    check: "test -z $(getent group crew)",
    drift: "groupadd -g 4000 crew",
  }),
);

const account = fc.tuple(word, fc.constantFrom("userdel", "usermod -d /tmp")).map(([home, drift]) => ({
  spec: { users: { svc: { system: true, uid: 900, home: `${ROOT}/home-${home}` } } },
  check: prints(
    `getent passwd svc | cut -d: -f3,6,7; stat -c %U ${ROOT}/home-${home}`,
    `900:${ROOT}/home-${home}:/usr/sbin/nologin\nsvc\n`,
  ),
  drift: `${drift} svc`,
}));

const debconf = word.map((value) => ({
  spec: { debconf: { "app/answer": { type: "string", value } } },
  check: prints("echo GET app/answer | debconf-communicate", `0 ${value}\n`),
  drift: "echo app app/answer string drift | debconf-set-selections",
}));

const reload = word.map((content) => ({
  spec: {
    files: {
      "/etc/systemd/system/reader.service": {
        content: `[Service]\nExecStartPre=cp ${ROOT}/settings ${ROOT}/loaded\nExecStart=sleep infinity\nExecReload=cp ${ROOT}/settings ${ROOT}/loaded\n`,
      },
      [`${ROOT}/settings`]: { content, reload: ["reader"] },
    },
    services: { reader: {} },
  },
  check: prints(`cat ${ROOT}/loaded`, content),
  drift: `echo drift > ${ROOT}/settings; systemctl reload reader`,
}));

const mask = fc.oneof(
  fc.constant({
    spec: { services: { vendor: { state: "masked" } } },
    check: prints("systemctl is-enabled vendor || systemctl is-active vendor", "masked\ninactive\n"),
    drift: "systemctl unmask vendor; systemctl start vendor",
  }),
  fc.constant({
    spec: { services: { vendor: {} } },
    check: "systemctl is-active vendor",
    drift: "systemctl stop vendor",
  }),
);

/** Each command appends its name, and `after` puts them in a random order. */
const order = fc.shuffledSubarray(["x", "y", "z"], { minLength: 3 }).map((names) => {
  const commandOf = (name, index) => ({
    run: ["sh", "-c", `printf ${name} >> ${ROOT}/order`],
    unless: ["grep", "-q", name, `${ROOT}/order`],
    after: index === 0 ? [] : [`command ${names[index - 1]}`],
  });
  const commands = Object.fromEntries(names.map((name, index) => [name, commandOf(name, index)]));
  const remove = `rm -f ${ROOT}/order`;
  return { spec: { commands }, before: remove, check: prints(`cat ${ROOT}/order`, names.join("")), drift: remove };
});

const BLOCKS = {
  order,
  directory,
  link,
  attributes,
  block,
  line,
  binary,
  template,
  condition,
  download,
  archive,
  creates: command("creates", (path) => ({ guard: { creates: path } })),
  unless: command("unless", (path) => ({ guard: { unless: ["sh", "-c", `printf %s "$TEXT" | cmp -s - ${path}`] } })),
  onChange: command("changed", (path) => ({
    guard: { onChange: [`file ${ROOT}/trigger`] },
    spec: fileAt("trigger", { content: "" }),
    drift: `rm ${path} ${ROOT}/trigger`,
  })),
  timer,
  mount,
  group,
  account,
  debconf,
  reload,
  mask,
};

export const BLOCK_NAMES = Object.keys(BLOCKS).sort();

/** Generates a case of most blocks, by the block's name. */
export const blockCases = fc.record(BLOCKS, { requiredKeys: [] });

/** Returns a profile's spec with the declarations of these cases added. */
export function withBlocks(spec, cases, published) {
  const merged = { ...spec };
  for (const each of Object.values(cases)) {
    for (const [area, entries] of Object.entries(each.spec ?? each.specWith(published)))
      merged[area] = { ...merged[area], ...entries };
  }
  return merged;
}

/** Runs one script of each case. A failure names its block. */
export function runScripts(host, cases, which) {
  const scripts = Object.entries(cases).map(([name, each]) => `echo ${name} >&2; (\n${each[which] || ":"}\n)`);
  return host.sh(scripts.join("\n"));
}
