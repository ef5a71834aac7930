/** Formats a resource's name as `PROJECT/NAME`, or as its name alone in the default project. */
export function qualifiedName({ project, name }: Readonly<{ project: string; name: string }>): string {
  return project === "" || project === "default" ? name : `${project}/${name}`;
}
