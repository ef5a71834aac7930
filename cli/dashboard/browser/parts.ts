function part<T extends HTMLElement>(id: string, type: new () => T): T {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** The fixed elements, which every page has. */
export const parts = {
  header: part("header", HTMLElement),
  project: part("project", HTMLElement),
  filter: part("filter", HTMLInputElement),
  connection: part("connection", HTMLElement),
  trouble: part("trouble", HTMLElement),
  age: part("age", HTMLElement),
  cause: part("cause", HTMLElement),
  page: part("page", HTMLElement),
};
