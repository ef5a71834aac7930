import type { Command } from "commander";

/** By a command's path: what each example is for, and its command line. A test parses them all. */
export const EXAMPLES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  demo: {
    "Bring up three hosts, and keep them until Ctrl-C": "oakum demo",
    "Make a Kubernetes cluster": "oakum demo --kubernetes",
    "Make it on virtual machines": "oakum demo --kubernetes --libvirt",
    "Run it once, with no need for root": "oakum demo --once --simulated",
  },
  init: {
    "Prepare an installation whose services run apart":
      "oakum init --database-url postgres://oakum@db.example.com/oakum --address oakum.example.com:7443",
  },
  up: {
    "Run on this machine, for this machine": "oakum up",
    "Let other machines' agents reach it": "oakum up --listen 0.0.0.0:7443 --advertise oakum.example.com",
  },
  serve: {
    "Run the topology service":
      "oakum serve topology --database-url postgres://oakum@db.example.com/oakum --listen 0.0.0.0:7443 --advertise topology.example.com",
  },
  validate: {
    "Check a folder of manifests": "oakum validate -f fleet/",
    "Print one file as oakum reads it": "oakum validate -f cluster.yaml --partial -o yaml",
  },
  plan: {
    "See what an edit would do": "oakum plan -f fleet/",
    "List the changes for a script": "oakum plan -f class.yaml -f cluster.yaml -o json",
  },
  apply: {
    "Store the manifests, and return at once": "oakum apply -f fleet/",
    "Follow them for up to half an hour": "oakum apply -f fleet/ --wait --timeout 30m",
  },
  get: {
    "List the clusters": "oakum get clusters",
    "Watch one cluster's machines": "oakum get machines -l oakum/cluster=shop --watch",
    "Show all that is known of a host": "oakum get host web-1 -o yaml",
  },
  delete: {
    "See what goes with a cluster, and confirm": "oakum delete cluster shop",
    "In a script": "oakum delete cluster shop --yes --wait",
  },
  status: { "Show the fleet": "oakum status", "Show a cluster's groups and machines": "oakum status shop" },
  events: {
    "Show everything that has happened": "oakum events",
    "Show one host's history": "oakum events host web-1",
  },
  scale: {
    "Give the group front five machines": "oakum scale shop front 5 --wait",
    "See what a larger control plane would take": "oakum scale prod control-plane 5 --plan",
  },
  upgrade: {
    "See the steps, in their order": "oakum upgrade prod 1.36.1 --plan",
    "Upgrade, and follow it": "oakum upgrade prod 1.36.1 --wait --timeout 2h",
  },
  "rollout status": { "Show each cluster's wave, and how far it is": "oakum rollout status autumn" },
  "rollout pause": { "Let the current wave finish, and start no other": "oakum rollout pause autumn" },
  "rollout resume": {
    "After mending what failed, follow it to the end": "oakum rollout resume autumn --wait --timeout 4h",
  },
  "rollout abort": { "End it, and leave the clusters as they are": "oakum rollout abort autumn" },
  "rollout undo": { "Put the earlier class revisions back": "oakum rollout undo autumn --wait" },
  pause: { "Stop one cluster where it is": "oakum pause prod" },
  resume: {
    "Go on, and follow it to the end": "oakum resume prod --wait",
    "After a restore, see what differs": "oakum resume --plan",
  },
  "git sync": { "Apply the newest commit now": "oakum git sync" },
  "git run": { "In a pipeline, until everything has converged": "oakum git run --until-ready --timeout 30m" },
  "git pause": { "Allow edits by hand during an incident": "oakum git pause fleet" },
  "git resume": { "Hand the resources back to git": "oakum git resume fleet" },
  "secret set": { "Store standard input as one entry": "oakum secret set db/password" },
  "secret get": { "Read an entry with your own key": "oakum secret get db/password -i age.key" },
  "secret delete": { "Remove an entry": "oakum secret delete db/password" },
  "secret list": { "See the entries, and who can read them": "oakum secret list" },
  "secret rekey": { "Let a colleague read them": "oakum secret rekey --add AGE_RECIPIENT" },
  destroy: {
    "Delete what some manifests declare": "oakum destroy -f fleet/",
    "Delete a GitSource, and all that it declares": "oakum destroy --source fleet",
  },
  "identity create": {
    "Let Ann change one project, and read another":
      "oakum identity create ann --role shop=operator --role default=viewer",
    "For a pipeline, for a month": "oakum identity create deploy --role operator --ttl 30d --dir deploy-keys",
  },
  "identity list": { "See who may call": "oakum identity list" },
  "identity confirm": { "After a restore, let Ann and the pipeline call again": "oakum identity confirm ann deploy" },
  "identity renew": { "Move to a new CA": "oakum identity renew" },
  "identity revoke": { "End Ann's access at once": "oakum identity revoke ann" },
  "master-key add": { "On the machine with the key file": "oakum master-key add" },
  "master-key rotate": { "Once every service has the new file": "oakum master-key rotate" },
  "ca rotate": { "Begin the move to a new CA": "oakum ca rotate" },
  "ca retire": { "End it": "oakum ca retire" },
  backup: { "Take one while oakum runs": "oakum backup oakum.backup" },
  restore: {
    "Move from the embedded database to a server":
      "oakum restore oakum.backup --database-url postgres://oakum@db.example.com/oakum",
  },
  doctor: { "Find out what is wrong": "oakum doctor" },
  why: {
    "Find out what holds a cluster up": "oakum why cluster prod",
    "Find out why a host has not taken a change": "oakum why host web-1",
  },
  "import capi": {
    "Convert a cluster and its class, for the Provider lab": "oakum import capi -f capi/ --provider lab > cluster.yaml",
  },
  kubeconfig: {
    "Use kubectl for an hour": "oakum kubeconfig prod -f prod.kubeconfig",
    "Print one for a short job": "oakum kubeconfig prod --for 10m",
  },
  adopt: {
    "Enrol the hosts that a Provider lists, and take their cluster over": "oakum adopt prod -f rack.yaml",
    "Only print what would be applied": "oakum adopt prod -l site=berlin --dry-run",
  },
  release: { "Hand a cluster back": "oakum release prod --to prod-release" },
  "machine force-drain": {
    "Delete the pods that hold up a drain": 'oakum machine force-drain prod-web-4pn89 --reason "its owners agreed"',
  },
  "host plan": { "See how this machine differs from a profile": "sudo oakum host plan -f profile.yaml" },
  "host apply": { "Bring this machine to a profile's state": "sudo oakum host apply -f profile.yaml" },
  "host hold": {
    "Keep oakum off a host for two hours": 'oakum host hold web-1 --reason "debugging nginx" --for 2h',
    "Move a node's pods away first": 'oakum host hold prod-web-4pn89 --reason "new firmware" --drain',
    "On the host itself": 'sudo oakum host hold --reason "replacing a disk"',
  },
  "host unhold": {
    "See what the agent would undo": "oakum host unhold web-1 --dry-run",
    "Lift the hold": "oakum host unhold web-1",
  },
  "host enrol": {
    "As root, with the token in OAKUM_JOIN_TOKEN":
      "oakum host enrol --hub oakum.example.com:7443 --public-hub oakum.example.com:7444",
  },
  "host leftovers": { "Before removing the agent": "sudo oakum host leftovers" },
  "host label": { "Set the label role, and remove the label canary": "oakum host label web-1 role=web canary-" },
  logs: {
    "Show the end of a host's journal": "oakum logs web-1",
    "Show one unit's last ten minutes": "oakum logs web-1 -u nginx --since 10m",
  },
  "token create": {
    "Enrol one host under a name": "oakum token create --name web-1 --profile web",
    "Enrol twenty hosts within a day": "oakum token create --uses 20 --ttl 1d --label role=web",
  },
  "token revoke": { "With the id that `oakum token create` printed": "oakum token revoke TOKEN_ID" },
  "agent-package": { "Make a Debian package": "oakum agent-package oakum-agent.deb" },
  "cluster backup": { "Before a risky change": "oakum cluster backup prod" },
  "cluster backups": {
    "See what a restore can go back to": "oakum cluster backups prod",
    "See what deleted clusters have left": "oakum cluster backups --deleted",
  },
  "cluster delete-backup": {
    "Delete all that a deleted cluster has left": "oakum cluster delete-backup prod --deleted --all",
  },
  "cluster export-backup": { "Write the newest as a plain snapshot": "oakum cluster export-backup prod prod.db" },
  "cluster restore": {
    "Go back to the newest backup, after a question": "oakum cluster restore prod",
    "Go back to an earlier one": "oakum cluster restore prod --from 20300131-020000-4f1a --yes",
    "Give up a restore that is stuck": "oakum cluster restore prod --abandon",
  },
  "machine retry": { "Try two failed machines again": "oakum machine retry shop-front-4pn89 shop-front-gncgr" },
  "machine remove": {
    "Have a cluster replace one of its machines": "oakum machine remove shop-front-4pn89 --wait",
    "Give up on an instance that does not go": "oakum machine remove build-1 --force --force-after 5m",
  },
  "provider pools": { "Show what a provider's machines are used for": "oakum provider pools lab" },
  "provider check": {
    "Test a server that you are writing": "oakum provider check 127.0.0.1:9000 --plaintext --setting region=test",
  },
  health: { "Ask the process that client.yaml names": "oakum health", "Ask another": "oakum health 127.0.0.1:7445" },
  "local exec": {
    "Open a shell in a host": "sudo oakum local exec shop-front-4pn89",
    "Run one command": "sudo oakum local exec shop-front-4pn89 -- systemctl status nginx",
  },
  dashboard: {
    "Print an address to open in a browser": "oakum dashboard",
    "Show another project, on a port that ssh forwards": "oakum dashboard -p shop --listen 127.0.0.1:7480",
  },
  schema: { "Save it for yaml-language-server": "oakum schema > oakum.schema.json" },
  completion: {
    "In ~/.bashrc": 'eval "$(oakum completion bash)"',
    "In ~/.zshrc, after compinit": "source <(oakum completion zsh)",
    "For fish, once": "oakum completion fish > ~/.config/fish/completions/oakum.fish",
  },
};

/** The commands that help lists and that have none below them, by path. */
export function leavesOf(parent: Command): [path: string, command: Command][] {
  const visible = parent.createHelp().visibleCommands(parent);
  return parent.commands
    .filter((command) => visible.includes(command))
    .flatMap((command): [string, Command][] =>
      command.commands.length === 0
        ? [[command.name(), command]]
        : leavesOf(command).map(([path, leaf]) => [`${command.name()} ${path}`, leaf]),
    );
}

export function addExamples(program: Command): void {
  for (const [path, command] of leavesOf(program)) {
    const examples = Object.entries(EXAMPLES[path] ?? {}).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
    if (examples.length > 0) command.addHelpText("after", `\nExamples:\n${examples.join("\n\n")}`);
  }
}

export function examplesOf(command: Command): { purpose: string; line: string }[] {
  const path = [command.parent?.parent && command.parent.name(), command.name()].filter(Boolean).join(" ");
  return Object.entries(EXAMPLES[path] ?? {}).map(([purpose, line]) => ({ purpose, line }));
}
