/** Returns the name under which the setup of a machine's OpenTofu state is sealed. */
export function setupSealingName({ project, name }: Readonly<{ project: string; name: string }>): string {
  return `the OpenTofu state ${project}/${name}`;
}
